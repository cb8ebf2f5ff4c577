/* Write a kernel once, for a GPU and for the CPU driver.
 *
 *     KERNEL(scale, float *x; float by; int n;) { if (i < a.n) a.x[i] *= a.by; }
 *     HOST_MODULE(my_module, HOST_KERNEL(scale))
 *
 * `i` is the thread's index in a one-dimensional grid and `a` holds the arguments. Compiled as CUDA
 * this gives a __global__ function; compiled as C, a loop over the threads. Threads may not wait for
 * one another, so there is no shared memory and no barrier. */
#ifndef GORUN_KERNEL_H
#define GORUN_KERNEL_H

#if defined(__CUDA__) || defined(__CUDACC__)

#define DEVICE static inline __attribute__((device, always_inline))
#define KERNEL(name, ...)                                                                                              \
  struct name##_args {                                                                                                 \
    __VA_ARGS__                                                                                                        \
  };                                                                                                                   \
  DEVICE void name##_thread(long i, struct name##_args a);                                                             \
  extern "C" __attribute__((global)) void name(struct name##_args a) {                                                 \
    name##_thread((long)__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x(), \
                  a);                                                                                                  \
  }                                                                                                                    \
  DEVICE void name##_thread(long i, struct name##_args a)
#define HOST_MODULE(name, ...)

DEVICE void atomic_add(float *to, float value) {
  __nvvm_atom_add_gen_f(to, value);
}

#else

#include <stddef.h>

/* A kernel as the CPU driver runs it. Its one parameter is a struct of args_size bytes. */
struct host_kernel {
  const char *name;
  void (*run)(long threads, const void *args);
  size_t args_size;
  /* Set for a kernel that is long or waits for something: it runs on the stream's own thread.
   * Others run inside the launch call whenever their stream is idle. */
  int background;
};

/* What cuModuleLoadData takes on the CPU driver, in place of PTX. */
struct host_module {
  char magic[16];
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
    for (long i = 0; i < threads; i++)                              \
      name##_thread(i, a);                                          \
  }                                                                 \
  DEVICE void name##_thread(long i, struct name##_args a)
#define HOST_KERNEL(name) {#name, name##_run, sizeof(struct name##_args), 0}
#define BACKGROUND_KERNEL(name) {#name, name##_run, sizeof(struct name##_args), 1}
#define HOST_MODULE(name, ...)                                                          \
  static const struct host_kernel name##_kernels[] = {__VA_ARGS__, {NULL, NULL, 0, 0}}; \
  const struct host_module name = {HOST_MODULE_MAGIC, name##_kernels};

/* A kernel's threads run one after another here. */
DEVICE void atomic_add(float *to, float value) {
  *to += value;
}

#endif
#endif
