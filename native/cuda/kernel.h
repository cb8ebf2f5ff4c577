/* Write a kernel once, and run it both on a GPU and on the CPU driver.
 *
 *     KERNEL(scale, float *x; float by; int n;) {
 *       if (i < a.n) {
 *         a.x[i] *= a.by;
 *       }
 *     }
 *
 *     HOST_MODULE(my_module, HOST_KERNEL(scale))
 *
 * In the body, `i` is the thread's index in a one-dimensional grid, and the struct `a` holds the arguments. A grid may
 * have more threads than were asked for, so check `i`. Compiled as CUDA, a kernel is a __global__ function. Compiled as
 * C, it is a loop over the threads. Threads therefore cannot wait for one another: there is no shared memory and no
 * barrier.
 *
 * DEVICE marks a function that kernels call. HOST_MODULE lists the kernels for the CPU driver, and expands to
 * nothing in CUDA. Each is a HOST_KERNEL, a BACKGROUND_KERNEL if it is long, or a WAITING_KERNEL if it waits for
 * another, as a collective does. */
#ifndef GORUN_KERNEL_H
#define GORUN_KERNEL_H

#if defined(__CUDA__) || defined(__CUDACC__) /* for a GPU */

#define DEVICE static inline __attribute__((device, always_inline))
#define KERNEL(name, ...)                                                                    \
  struct name##_args {                                                                       \
    __VA_ARGS__                                                                              \
  };                                                                                         \
  DEVICE void name##_thread(long i, struct name##_args a);                                   \
  extern "C" __attribute__((global)) void name(struct name##_args a) {                       \
    long block_start = (long)__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x(); \
    name##_thread(block_start + __nvvm_read_ptx_sreg_tid_x(), a);                            \
  }                                                                                          \
  DEVICE void name##_thread(long i, struct name##_args a)
#define HOST_MODULE(name, ...)

DEVICE void atomic_add(float *to, float value) {
  __nvvm_atom_add_gen_f(to, value);
}

#else /* for the CPU driver */

#include <stddef.h>

/* The values of host_kernel's `background`. */
enum {
  HOST_KERNEL_IS_LONG = 1,
  HOST_KERNEL_WAITS = 2, /* on a shared device, time slices do not stretch its wait */
};

/* A kernel as the CPU driver runs it. Its one parameter is a struct of args_size bytes. */
struct host_kernel {
  const char *name;
  void (*run)(long threads, const void *args);
  size_t args_size;
  /* Set for a kernel that is long or that waits for something, so that it runs on its stream's worker thread. Any
   * other kernel runs inside the launch call if its stream is idle. */
  int background;
};

/* What cuModuleLoadData takes on the CPU driver, in place of PTX. */
struct host_module {
  char magic[16];                    /* HOST_MODULE_MAGIC */
  const struct host_kernel *kernels; /* ends with a null name */
};

#define HOST_MODULE_MAGIC "gorun-host-v1"

#define DEVICE static inline __attribute__((always_inline))
#define KERNEL(name, ...)                                           \
  struct name##_args {                                              \
    __VA_ARGS__                                                     \
  };                                                                \
  DEVICE void name##_thread(long i, struct name##_args a);          \
  static void name##_run(long threads, const void *args) {          \
    const struct name##_args a = *(const struct name##_args *)args; \
    for (long i = 0; i < threads; i++) {                            \
      name##_thread(i, a);                                          \
    }                                                               \
  }                                                                 \
  DEVICE void name##_thread(long i, struct name##_args a)

#define HOST_KERNEL(name) {#name, name##_run, sizeof(struct name##_args), 0}
#define BACKGROUND_KERNEL(name) {#name, name##_run, sizeof(struct name##_args), HOST_KERNEL_IS_LONG}
#define WAITING_KERNEL(name) {#name, name##_run, sizeof(struct name##_args), HOST_KERNEL_WAITS}
#define HOST_MODULE(name, ...)                                                          \
  static const struct host_kernel name##_kernels[] = {__VA_ARGS__, {NULL, NULL, 0, 0}}; \
  const struct host_module name = {HOST_MODULE_MAGIC, name##_kernels};

/* A kernel's threads run one after another here, so a plain addition is atomic among them. */
DEVICE void atomic_add(float *to, float value) {
  *to += value;
}

#endif
#endif
