/* Counts CUDA calls in the file that COUNT_CALLS_FILE names. Every rank maps the file, so the counts
 * survive a rank that is killed, or that runs no exit handler. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hook/hook.h"

/* In the order of `kinds` in main.go. */
enum kind {
  LAUNCHES,
  GRAPH_LAUNCHES,
  ALLOCATIONS,
  COPIES,
  SYNCHRONISATIONS,
  KINDS
};

/* `counts` points into the mapped file, or at `private_counts` if there is none. */
static _Atomic uint64_t private_counts[KINDS];
static _Atomic uint64_t *counts = private_counts;

__attribute__((constructor)) static void map_counts(void) {
  const char *path = getenv("COUNT_CALLS_FILE");
  if (!path) {
    return;
  }

  int fd = open(path, O_RDWR | O_CLOEXEC);
  if (fd < 0) {
    return;
  }

  void *shared = mmap(NULL, sizeof private_counts, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (shared != MAP_FAILED) {
    counts = shared;
  }

  close(fd);
}

/* The counted functions. Each row gives the name, the kind, the parameters and then the arguments.
 * An S row takes a stream, so it also has a _ptsz form, for per-thread default streams. An F row does not. */
#define COUNTED(F, S)                                                                                                 \
  S(cuLaunchKernel, LAUNCHES, (CUfunction f, CUDA_LAUNCH_SHAPE, CUstream s, void **params, void **extra), f, gx, gy,  \
    gz, bx, by, bz, shared, s, params, extra)                                                                         \
  S(cuLaunchKernelEx, LAUNCHES, (const CUlaunchConfig *config, CUfunction f, void **params, void **extra), config, f, \
    params, extra)                                                                                                    \
  S(cuGraphLaunch, GRAPH_LAUNCHES, (CUgraphExec graph, CUstream s), graph, s)                                         \
  F(cuMemAlloc_v2, ALLOCATIONS, (CUdeviceptr * pointer, size_t n), pointer, n)                                        \
  F(cuMemcpyHtoD_v2, COPIES, (CUdeviceptr to, const void *from, size_t n), to, from, n)                               \
  F(cuMemcpyDtoH_v2, COPIES, (void *to, CUdeviceptr from, size_t n), to, from, n)                                     \
  S(cuMemcpyHtoDAsync_v2, COPIES, (CUdeviceptr to, const void *from, size_t n, CUstream s), to, from, n, s)           \
  S(cuMemcpyDtoHAsync_v2, COPIES, (void *to, CUdeviceptr from, size_t n, CUstream s), to, from, n, s)                 \
  S(cuMemcpyDtoDAsync_v2, COPIES, (CUdeviceptr to, CUdeviceptr from, size_t n, CUstream s), to, from, n, s)           \
  S(cuStreamSynchronize, SYNCHRONISATIONS, (CUstream s), s)

/* Define a wrapper for each row. */
#define WRAPPER(symbol, kind, parameters, ...)                         \
  CUresult symbol parameters {                                         \
    atomic_fetch_add_explicit(&counts[kind], 1, memory_order_relaxed); \
    return REAL(symbol, __VA_ARGS__);                                  \
  }
#define TWIN_WRAPPERS(symbol, ...) WRAPPER(symbol, __VA_ARGS__) WRAPPER(symbol##_ptsz, __VA_ARGS__)
COUNTED(WRAPPER, TWIN_WRAPPERS)

/* List the wrappers, so that dlsym and cuGetProcAddress return them too. */
#define HOOK(symbol, ...) CUDA_HOOK(symbol, NULL),
#define TWIN_HOOKS(symbol, ...) CUDA_HOOK_TWINS(symbol, NULL),
const struct hook hooks[] = {COUNTED(HOOK, TWIN_HOOKS) END_OF_HOOKS};
