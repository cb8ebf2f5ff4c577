/* The CPU driver: a libcuda.so.1 that runs kernels on the CPU. Device memory is host memory, and each process has
 * its devices to itself. This header declares the functions that it exports, and the macros for defining them.
 *
 * The modules form layers. Each includes and calls only those on the lines below its own, which tests/cpudriver checks
 * against this table.
 *
 *     lookup                                            cuGetProcAddress, which names every exported function
 *     array, async_memory                               arrays; stream-ordered allocation
 *     memory, virtual_memory, ipc                       the other ways to get memory
 *     launch, graph_launch, copy, event, stream_value   the calls that submit work
 *     context_lifetime, stream_lifetime                 creating and destroying
 *     synchronize, graph_memory                         waiting for work; memory that graphs allocate
 *     capture, recording                                stream capture; tracing
 *     stream                                            running work in order
 *     allocation, pool, graph, engine                   what holds memory; running one piece of work
 *     capacity, context                                 how much memory is in use; each thread's context
 *     device                                            cuInit and the list of devices
 *     lock, machine, work                               the driver lock; settings; what work is
 *     api                                               this header
 *
 * Two modules stand for the hardware. All device memory is counted in capacity.c, and all work runs through
 * engine.h. lock.h gives the lock order. */
#ifndef GORUN_CPUDRIVER_API_H
#define GORUN_CPUDRIVER_API_H

#include "../cuda/cuda_functions.h"

CUDA_FUNCTIONS(CUDA_EXPORT, CUDA_EXPORT_TWINS)
CUDA_LATER_FUNCTIONS(CUDA_EXPORT)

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
