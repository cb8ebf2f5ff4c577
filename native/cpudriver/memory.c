/* Plain allocations. */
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
