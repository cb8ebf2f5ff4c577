#include "plain_calls.h"

#include "../../cuda/array_bytes.h"
#include "allocations.h"
#include "devices.h"
#include "fixed.h"
#include "lifetime.h"
#include "policy/chunking.h"
#include "pool_cache.h"
#include "room.h"

#define USUAL_PITCH_ALIGNMENT 512

static bool can_move(CUdevice device, uint64_t bytes) {
  const struct swap_device *found = swap_device_get(device);
  return found && found->has_virtual_memory && allocation_can_move(bytes);
}

/* As the driver does, it gives back what the process only caches before it refuses. */
static CUresult allocate_movable(CUdevice device, CUcontext context, size_t bytes, CUdeviceptr *pointer) {
  CUstreamCaptureMode mode = driver_relax_capture_mode();
  CUresult result = swap_allocation_create(device, bytes, context, ORIGIN_PLAIN, pointer);

  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    bool has_freed = swap_allocations_release_freed();
    has_freed |= pool_cache_empty(device);
    result = has_freed ? swap_allocation_create(device, bytes, context, ORIGIN_PLAIN, pointer) : result;
  }
  driver_restore_capture_mode(mode);
  return result;
}

CUresult swap_cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
  CUcontext context;
  CUdevice device = swap_current_device(&context);
  if (pointer && can_move(device, bytes)) {
    return allocate_movable(device, context, bytes, pointer);
  }

  RETURN_IF_ERROR(WITH_ROOM(device, 0, REAL(cuMemAlloc_v2, pointer, bytes)));
  fixed_add(pointer ? *pointer : 0, device, bytes, context);
  return CUDA_SUCCESS;
}

/* The driver chooses the pitch, and checks the arguments, for an allocation of one row. */
CUresult swap_cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
  CUcontext context;
  CUdevice device = swap_current_device(&context);
  size_t bytes;
  bool is_large =
      !__builtin_mul_overflow(round_up(width, USUAL_PITCH_ALIGNMENT), height, &bytes) && can_move(device, bytes);

  RETURN_IF_ERROR(
      WITH_ROOM(device, 0, REAL(cuMemAllocPitch_v2, pointer, pitch, width, is_large ? 1 : height, element)));
  if (!is_large) {
    fixed_add(*pointer, device, *pitch * height, context);
    return CUDA_SUCCESS;
  }

  REAL(cuMemFree_v2, *pointer);
  if (__builtin_mul_overflow(*pitch, height, &bytes)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return allocate_movable(device, context, bytes, pointer);
}

/* Managed memory takes no room until it is touched, and may be more than the GPU has. */
CUresult swap_cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) {
  CUcontext context;
  CUdevice device = swap_current_device(&context);

  RETURN_IF_ERROR(WITH_ROOM(device, 0, REAL(cuMemAllocManaged, pointer, bytes, flags)));
  fixed_add(*pointer, device, bytes, context);
  room_make_spare(device, bytes);
  return CUDA_SUCCESS;
}

/* Frees an allocation that can move, after all queued work. Returns false if the address is not one's. */
static bool free_movable(CUdeviceptr pointer) {
  CUstreamCaptureMode mode = driver_relax_capture_mode();
  bool is_pooled = pool_cache_owns(pointer);
  if (is_pooled) {
    pool_cache_free_idle(pointer);
  }

  struct swap_allocation allocation;
  bool is_plain = !is_pooled && swap_allocation_read(pointer, &allocation) && allocation.origin == ORIGIN_PLAIN;
  bool is_freed = is_pooled || (is_plain && swap_allocation_free(pointer));
  driver_restore_capture_mode(mode);
  return is_freed;
}

CUresult swap_cuMemFree_v2(CUdeviceptr pointer) {
  if (pointer == 0 || fixed_remove(pointer)) {
    return REAL(cuMemFree_v2, pointer);
  }
  if (free_movable(pointer)) {
    return CUDA_SUCCESS;
  }
  return chunks_have_address(pointer) ? CUDA_ERROR_INVALID_VALUE : REAL(cuMemFree_v2, pointer);
}

/* Under capture only a graph's own memory can be freed. */
CUresult swap_cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  if (pointer == 0 || fixed_remove(pointer) || !chunks_have_address(pointer)) {
    return REAL(cuMemFreeAsync, pointer, stream);
  }
  if (driver_is_capturing(stream)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (!pool_cache_owns(pointer)) {
    return free_movable(pointer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  }

  CUstreamCaptureMode mode = driver_relax_capture_mode();
  CUresult result = pool_cache_free(pointer, stream);
  driver_restore_capture_mode(mode);
  return result;
}

CUresult swap_cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream) {
  return swap_cuMemFreeAsync(pointer, driver_per_thread_stream(stream));
}

/* A sparse or deferred array has no memory of its own. */
static void add_array(const void *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  CUcontext context;
  CUdevice device = swap_current_device(&context);
  bool has_memory = !(shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING));
  fixed_add((uintptr_t)array, device, has_memory ? array_bytes(shape, levels) : 0, context);
}

CUresult swap_cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape) {
  RETURN_IF_ERROR(WITH_ROOM(NO_DEVICE, 0, REAL(cuArrayCreate_v2, array, shape)));

  CUDA_ARRAY3D_DESCRIPTOR flat = array_as_3d(shape);
  add_array(*array, &flat, 1);
  return CUDA_SUCCESS;
}

CUresult swap_cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
  RETURN_IF_ERROR(WITH_ROOM(NO_DEVICE, 0, REAL(cuArray3DCreate_v2, array, shape)));
  add_array(*array, shape, 1);
  return CUDA_SUCCESS;
}

CUresult swap_cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  RETURN_IF_ERROR(WITH_ROOM(NO_DEVICE, 0, REAL(cuMipmappedArrayCreate, array, shape, levels)));
  add_array(*array, shape, levels);
  return CUDA_SUCCESS;
}

CUresult swap_cuArrayDestroy(CUarray array) {
  fixed_remove((uintptr_t)array);
  return REAL(cuArrayDestroy, array);
}

CUresult swap_cuMipmappedArrayDestroy(CUmipmappedArray array) {
  fixed_remove((uintptr_t)array);
  return REAL(cuMipmappedArrayDestroy, array);
}
