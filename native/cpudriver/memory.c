/* Plain, pitched and managed allocations. */
#include <stdlib.h>

#include "allocation.h"
#include "capacity.h"
#include "context.h"
#include "device.h"
#include "lock.h"
#include "pool.h"

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total) {
  CUcontext context;
  TRY(context_current(&context));

  if (free_bytes) {
    driver_lock();
    *free_bytes = capacity_free_bytes(context->device);
    driver_unlock();
  }
  if (total) {
    *total = device_memory_bytes();
  }
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
  return allocation_create(pointer, bytes);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) {
  return allocation_create_managed(pointer, bytes);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
  *pitch = round_up(width, CAPACITY_ALIGNMENT_BYTES);

  size_t bytes;
  if (__builtin_mul_overflow(*pitch, height, &bytes)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return allocation_create(pointer, bytes);
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  if (!pointer) {
    return CUDA_SUCCESS;
  }

  /* Queued work may still use the memory. A thread with no context has none to wait for, and may still free. */
  cuCtxSynchronize();

  if (allocation_free(pointer)) {
    return CUDA_SUCCESS;
  }
  if (pool_give_back(pointer)) {
    free(host_pointer(pointer));
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_VALUE;
}
