/* Plain, pitched and managed allocations, and arrays, which only take room. */
#include "../cuda/array_bytes.h"
#include "../handlemap/handlemap.h"
#include "driver.h"

/* As on a GPU, a large allocation takes whole pages. */
enum { ALIGNMENT = 512, PAGE = 2 << 20 };

static struct handle_map allocations;

enum { ON_DEVICE, MANAGED }; /* managed memory stays on the host, and takes no capacity */

static CUresult allocate(CUdeviceptr *pointer, size_t bytes, int16_t kind) {
  CUcontext context;
  TRY(current_context(&context));
  if (!pointer || !bytes) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > SIZE_MAX / 2) return CUDA_ERROR_OUT_OF_MEMORY;
  bytes = round_up(bytes, bytes > PAGE / 2 ? PAGE : ALIGNMENT);
  pthread_mutex_lock(&driver_lock);
  uint64_t taken = kind == MANAGED ? 0 : bytes;
  CUresult result = take_capacity(context->device, taken);
  if (result == CUDA_SUCCESS) {
    void *memory = aligned_alloc(ALIGNMENT, bytes);
    struct handle_entry entry = {(uintptr_t)memory, taken, context, (int16_t)context->device, kind, 0};
    if (memory && handle_map_put(&allocations, entry)) {
      *pointer = entry.key;
    } else {
      free(memory);
      return_capacity(context->device, taken);
      result = CUDA_ERROR_OUT_OF_MEMORY;
    }
  }
  pthread_mutex_unlock(&driver_lock);
  return result;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) { return allocate(pointer, bytes, ON_DEVICE); }
CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) { return allocate(pointer, bytes, MANAGED); }

CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
  size_t bytes;
  *pitch = round_up(width, ALIGNMENT);
  return __builtin_mul_overflow(*pitch, height, &bytes) ? CUDA_ERROR_OUT_OF_MEMORY : cuMemAlloc_v2(pointer, bytes);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  CUdeviceptr pointer = 0;
  CUresult result = cuMemAlloc_v2(&pointer, array_bytes(shape, levels));
  *array = (CUmipmappedArray)(uintptr_t)pointer;
  return result;
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
  CUmipmappedArray created;
  TRY(cuMipmappedArrayCreate(&created, shape, 1));
  *array = (CUarray)created;
  return CUDA_SUCCESS;
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape) {
  return cuArray3DCreate_v2(array, &(CUDA_ARRAY3D_DESCRIPTOR){shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0});
}

CUresult cuArrayDestroy(CUarray array) { return cuMemFree_v2((uintptr_t)array); }
CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) { return cuMemFree_v2((uintptr_t)array); }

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
  return known || free_pooled(pointer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
