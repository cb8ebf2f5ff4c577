/* Stream-ordered allocation. The memory comes from a pool or, during a capture, belongs to the graph. */
#include <stdlib.h>

#include "capacity.h"
#include "graph_memory.h"
#include "pool.h"
#include "stream.h"

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
  TRY(stream_resolve(&stream));
  if (!pointer || !pool || !bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (bytes > CAPACITY_LARGEST_REQUEST) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  bytes = round_up(bytes, CAPACITY_ALIGNMENT_BYTES);
  if (stream->capture) {
    return graph_memory_capture_allocation(stream, pointer, bytes);
  }
  return pool_allocate(pool, pointer, bytes);
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
  TRY(stream_resolve(&stream));

  CUmemoryPool pool;
  TRY(cuDeviceGetMemPool(&pool, stream->context->device));
  return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream);
}

KERNEL(free_memory, void *memory;) {
  free(a.memory);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  static const struct host_kernel kernel = HOST_KERNEL(free_memory);

  TRY(stream_resolve(&stream));
  if (stream->capture) {
    return graph_memory_capture_free(stream, pointer);
  }
  if (!pool_give_back(pointer)) {
    return cuMemFree_v2(pointer);
  }

  /* The pool can use the bytes again at once, but the host memory must outlast the work that is queued. */
  struct free_memory_args args = {.memory = host_pointer(pointer)};
  return stream_submit(stream, &(struct work){.kernel = &kernel, .args = &args, .threads = 1, .engine = ENGINE_NONE});
}

PER_THREAD_TWIN(cuMemAllocFromPoolAsync, (CUdeviceptr * pointer, size_t bytes, CUmemoryPool pool, CUstream stream),
                (pointer, bytes, pool, stream))
PER_THREAD_TWIN(cuMemAllocAsync, (CUdeviceptr * pointer, size_t bytes, CUstream stream), (pointer, bytes, stream))
PER_THREAD_TWIN(cuMemFreeAsync, (CUdeviceptr pointer, CUstream stream), (pointer, stream))
