/* Plain allocations, copies and fills. */
#include <string.h>

#include "../handlemap/handlemap.h"
#include "driver.h"

enum { ALIGNMENT = 512 };

static struct handle_map allocations;

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
  CUcontext context;
  TRY(current_context(&context));
  if (!pointer || !bytes) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > SIZE_MAX / 2) return CUDA_ERROR_OUT_OF_MEMORY;
  bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  pthread_mutex_lock(&driver_lock);
  CUresult result = take_capacity(context->device, bytes);
  if (result == CUDA_SUCCESS) {
    void *memory = aligned_alloc(ALIGNMENT, bytes);
    struct handle_entry entry = {(uintptr_t)memory, bytes, context, (int16_t)context->device, 0, 0};
    if (memory && handle_map_put(&allocations, entry)) {
      *pointer = entry.key;
    } else {
      free(memory);
      return_capacity(context->device, bytes);
      result = CUDA_ERROR_OUT_OF_MEMORY;
    }
  }
  pthread_mutex_unlock(&driver_lock);
  return result;
}

static void release(const struct handle_entry *entry) {
  free((void *)(uintptr_t)entry->key);
  return_capacity(entry->device, entry->bytes);
}

void free_memory_of(CUcontext context) { handle_map_take_owned(&allocations, context, release); }

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  if (!pointer) return CUDA_SUCCESS;
  cuCtxSynchronize(); /* queued work may still use it */
  struct handle_entry entry;
  pthread_mutex_lock(&driver_lock);
  bool known = handle_map_take(&allocations, pointer, &entry);
  if (known) release(&entry);
  pthread_mutex_unlock(&driver_lock);
  return known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult wait_for_null_stream(void) { return cuStreamSynchronize(CU_STREAM_LEGACY); }

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
  TRY(wait_for_null_stream());
  if (bytes) memmove((void *)(uintptr_t)to, from, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
  return cuMemcpyHtoD_v2((uintptr_t)to, (const void *)(uintptr_t)from, bytes);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return cuMemcpyHtoD_v2(to, (const void *)(uintptr_t)from, bytes);
}

KERNEL(copy, void *to; const void *from; size_t bytes;) { memmove(a.to, a.from, a.bytes); }

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  static const struct host_kernel kernel = HOST_KERNEL(copy);
  return submit(stream, &kernel, bytes > 0, &(struct copy_args){(void *)(uintptr_t)to, (void *)(uintptr_t)from, bytes});
}
PER_THREAD_TWIN(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
                (to, from, bytes, stream))

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes) {
  TRY(wait_for_null_stream());
  if (bytes) memset((void *)(uintptr_t)to, value, bytes);
  return CUDA_SUCCESS;
}
