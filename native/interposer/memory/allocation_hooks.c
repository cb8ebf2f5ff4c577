/* Plain, pitched and managed allocations, and arrays. Each is counted before the driver's call, so that two processes
 * cannot both take the last of the job's memory. */
#include "../../cuda/array_bytes.h"
#include "../swap/swap.h"
#include "contexts.h"
#include "policy/sizes.h"

/* The pitch that the driver usually gives a row. */
#define USUAL_PITCH_ALIGNMENT 512

/* Counts an allocation in the current context. If that has no memory limit, allocation->gpu is null. */
static inline CUresult begin_allocation(struct new_allocation *allocation, enum memory_kind kind, uint64_t requested) {
  RETURN_IF_ERROR(contexts_find_current(&allocation->gpu, &allocation->owner));
  if (!allocation->gpu) {
    return CUDA_SUCCESS;
  }

  allocation->kind = kind;
  allocation->bytes = size_of_allocation(requested);
  return cap_admit(allocation->gpu, kind, allocation->bytes) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Finishes begin_allocation, given the driver's result, which it returns. */
static inline CUresult end_pointer(const struct new_allocation *allocation, CUresult result,
                                   const CUdeviceptr *pointer) {
  if (allocation->gpu) {
    allocations_add(allocation, HANDLE_POINTER, result == CUDA_SUCCESS ? *pointer : 0);
  }
  return result;
}

/* Like end_pointer, for an array. `array` is null if the driver made none. */
static void end_array(const struct new_allocation *allocation, const void *array) {
  if (allocation->gpu) {
    allocations_add(allocation, HANDLE_ARRAY, (uintptr_t)array);
  }
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
  struct new_allocation allocation;
  RETURN_IF_ERROR(begin_allocation(&allocation, MEMORY_DEVICE, bytes));
  return end_pointer(&allocation, SWAPPABLE(cuMemAlloc_v2, pointer, bytes), pointer);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) {
  struct new_allocation allocation;
  RETURN_IF_ERROR(begin_allocation(&allocation, MEMORY_UNBACKED, bytes));
  return end_pointer(&allocation, SWAPPABLE(cuMemAllocManaged, pointer, bytes, flags), pointer);
}

/* Changes the bytes counted for an allocation. Returns false if they grow past the limit. */
static bool resize(struct new_allocation *allocation, uint64_t bytes) {
  if (bytes > allocation->bytes && !account_try_add(allocation->gpu, allocation->kind, bytes - allocation->bytes)) {
    cap_record_refusal(allocation->gpu, bytes);
    return false;
  }
  if (bytes < allocation->bytes) {
    account_adjust(allocation->gpu, allocation->kind, -(int64_t)(allocation->bytes - bytes));
  }
  allocation->bytes = bytes;
  return true;
}

/* The driver chooses the pitch, so the usual one is counted first, and corrected afterwards. */
CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
  struct new_allocation allocation;
  uint64_t usual_pitch = round_up(width, USUAL_PITCH_ALIGNMENT);
  RETURN_IF_ERROR(begin_allocation(&allocation, MEMORY_DEVICE, size_of_rows(usual_pitch, height)));

  CUresult result = SWAPPABLE(cuMemAllocPitch_v2, pointer, pitch, width, height, element);
  bool is_counted = allocation.gpu && result == CUDA_SUCCESS;
  if (is_counted && !resize(&allocation, size_of_allocation(size_of_rows(*pitch, height)))) {
    SWAPPABLE(cuMemFree_v2, *pointer);
    result = CUDA_ERROR_OUT_OF_MEMORY;
  }
  return end_pointer(&allocation, result, pointer);
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  struct pending_free pending;
  allocations_begin_free(&pending, HANDLE_POINTER, pointer);
  return allocations_end_free(&pending, SWAPPABLE(cuMemFree_v2, pointer));
}

/* cuMemFreeAsync can free a plain allocation too. A pool's allocations are not in the table, and pass through. */
CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  struct pending_free pending;
  allocations_begin_free(&pending, HANDLE_POINTER, pointer);
  return allocations_end_free(&pending, SWAPPABLE(cuMemFreeAsync, pointer, stream));
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream) {
  struct pending_free pending;
  allocations_begin_free(&pending, HANDLE_POINTER, pointer);
  return allocations_end_free(&pending, SWAPPABLE(cuMemFreeAsync_ptsz, pointer, stream));
}

/* A sparse or deferred array has no memory of its own: it gets it from cuMemCreate. */
static uint64_t bytes_of_3d_array(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  if (!shape || shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) {
    return 0;
  }
  return array_bytes(shape, levels);
}

static uint64_t bytes_of_2d_array(const CUDA_ARRAY_DESCRIPTOR *shape) {
  if (!shape) {
    return 0;
  }

  CUDA_ARRAY3D_DESCRIPTOR flat = array_as_3d(shape);
  return array_bytes(&flat, 1);
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape) {
  struct new_allocation allocation;
  RETURN_IF_ERROR(begin_allocation(&allocation, MEMORY_DEVICE, bytes_of_2d_array(shape)));
  CUresult result = SWAPPABLE(cuArrayCreate_v2, array, shape);
  end_array(&allocation, result == CUDA_SUCCESS ? *array : NULL);
  return result;
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
  struct new_allocation allocation;
  RETURN_IF_ERROR(begin_allocation(&allocation, MEMORY_DEVICE, bytes_of_3d_array(shape, 1)));
  CUresult result = SWAPPABLE(cuArray3DCreate_v2, array, shape);
  end_array(&allocation, result == CUDA_SUCCESS ? *array : NULL);
  return result;
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  struct new_allocation allocation;
  RETURN_IF_ERROR(begin_allocation(&allocation, MEMORY_DEVICE, bytes_of_3d_array(shape, levels)));
  CUresult result = SWAPPABLE(cuMipmappedArrayCreate, array, shape, levels);
  end_array(&allocation, result == CUDA_SUCCESS ? *array : NULL);
  return result;
}

CUresult cuArrayDestroy(CUarray array) {
  struct pending_free pending;
  allocations_begin_free(&pending, HANDLE_ARRAY, (uintptr_t)array);
  return allocations_end_free(&pending, SWAPPABLE(cuArrayDestroy, array));
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
  struct pending_free pending;
  allocations_begin_free(&pending, HANDLE_ARRAY, (uintptr_t)array);
  return allocations_end_free(&pending, SWAPPABLE(cuMipmappedArrayDestroy, array));
}
