/* The CPU driver: a libcuda.so.1 that runs kernels on the CPU. Device memory is host memory. A process has its devices
 * to itself, unless it shares them through GORUN_CPU_DEVICE_DIR. This header declares the functions that the driver
 * exports, and the macros for defining them.
 *
 * The modules form layers. Each includes and calls only those on the lines below its own, which tests/cpudriver checks
 * against this table.
 *
 *     lookup                                            cuGetProcAddress, which names every exported function
 *     launch, graph_launch, copy, event, stream_value   the calls that submit work
 *     array, async_memory, pointer, green_context       arrays; stream-ordered allocation; what an address is
 *     memory, virtual_memory, ipc                       the other ways to get device memory
 *     context_lifetime, stream_lifetime                 creating and destroying
 *     pinned                                            pinned host memory
 *     synchronize, graph_memory                         waiting for work; memory that graphs allocate
 *     capture, recording                                stream capture; tracing
 *     stream                                            running work in order
 *     allocation, pool, graph, engine                   what holds memory; running one piece of work
 *     capacity, context, claim                          memory in use; each thread's context; time on a shared device
 *     device                                            cuInit and the list of devices
 *     sharing, region                                   the processes that share devices; a range of addresses
 *     lock, machine, work, slice, thread                the driver lock; settings; what work is; the time-slice policy
 *     api                                               this header
 *
 * Two modules stand for the hardware. All device memory is counted in capacity.c, and all work runs through
 * engine.h. lock.h gives the lock order. */
#ifndef GORUN_CPUDRIVER_API_H
#define GORUN_CPUDRIVER_API_H

#include "../cuda/cuda_functions.h"

CUDA_FUNCTIONS(CUDA_EXPORT, CUDA_EXPORT_TWINS)
CUDA_LATER_FUNCTIONS(CUDA_EXPORT)
CUDA_BLOCKING_COPIES(CUDA_EXPORT, _ptds)
CUDA_GREEN_CONTEXT_FUNCTIONS(CUDA_EXPORT, CUDA_EXPORT_TWINS)

/* Returns from the calling function with the call's error, if the call fails. */
#define TRY(call)                     \
  do {                                \
    CUresult try_result = (call);     \
    if (try_result != CUDA_SUCCESS) { \
      return try_result;              \
    }                                 \
  } while (0)

/* Defines symbol_ptsz, in which a null `stream` parameter means the calling thread's default stream. */
#define PER_THREAD_TWIN(symbol, parameters, arguments) \
  CUresult symbol##_ptsz parameters {                  \
    if (!stream) {                                     \
      stream = CU_STREAM_PER_THREAD;                   \
    }                                                  \
    return symbol arguments;                           \
  }

/* A device pointer is a host address here. These two convert between the types. */
static inline void *host_pointer(CUdeviceptr pointer) {
  return (void *)(uintptr_t)pointer;
}

static inline CUdeviceptr device_pointer(const void *memory) {
  return (uintptr_t)memory;
}

#endif
