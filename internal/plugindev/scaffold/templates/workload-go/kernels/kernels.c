/* The workload's kernels. This file is compiled twice: by cgo for gorun's CPU driver, and by clang into
 * kernels.ptx for a GPU. `make` does both.
 *
 * In a kernel, `i` is the thread's index and `a` holds the arguments. A launch may have more threads than
 * were asked for, so check `i`. */
#include "kernel.h"

KERNEL(saxpy, float *out; const float *x; const float *y; float factor; int n;) {
  if (i < a.n) {
    a.out[i] = a.factor * a.x[i] + a.y[i];
  }
}

/* List every kernel here, or the CPU driver will not find it. */
HOST_MODULE(host_code, HOST_KERNEL(saxpy))
