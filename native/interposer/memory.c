/* Plain, pitched and managed allocations, and arrays. */
#include "../cuda/array_bytes.h"
#include "arithmetic.h"
#include "holdings.h"

enum {
  USUAL_PITCH = 512
};

/* The body of a wrapper whose call makes *handle, of so many bytes. */
#define ALLOCATE(space, kind, handle, bytes, call) \
  struct gpu *gpu;                                 \
  CUcontext context;                               \
  TRY(current_capped(&gpu, &context));             \
  if (!gpu)                                        \
    return call;                                   \
  uint64_t charge = allocation_size(bytes);        \
  if (!account_admit(gpu, kind, charge))           \
    return CUDA_ERROR_OUT_OF_MEMORY;               \
  CUresult result = call;                          \
  return hold(result, space, result == CUDA_SUCCESS ? (uint64_t)*handle : 0, gpu, kind, charge, context)

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
  ALLOCATE(POINTERS, CHARGE_DEVICE, pointer, bytes, REAL(cuMemAlloc_v2, pointer, bytes));
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) {
  ALLOCATE(POINTERS, CHARGE_UNBACKED, pointer, bytes, REAL(cuMemAllocManaged, pointer, bytes, flags));
}

static uint64_t rows_size(uint64_t pitch, uint64_t height) {
  uint64_t bytes;
  return __builtin_mul_overflow(pitch, height, &bytes) ? UINT64_MAX : allocation_size(bytes);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
  struct gpu *gpu;
  CUcontext context;
  TRY(current_capped(&gpu, &context));
  if (!gpu) {
    return REAL(cuMemAllocPitch_v2, pointer, pitch, width, height, element);
  }
  uint64_t charge = rows_size(round_up(width, USUAL_PITCH), height);
  if (!account_admit(gpu, CHARGE_DEVICE, charge)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  CUresult result = REAL(cuMemAllocPitch_v2, pointer, pitch, width, height, element);
  if (result == CUDA_SUCCESS) { /* the driver chose the pitch, which may not be the usual one */
    uint64_t real = rows_size(*pitch, height);
    if (real < charge) {
      account_adjust(gpu, CHARGE_DEVICE, -(int64_t)(charge - real));
    }
    if (real <= charge || account_try(gpu, CHARGE_DEVICE, real - charge)) {
      charge = real;
    } else {
      REAL(cuMemFree_v2, *pointer);
      result = CUDA_ERROR_OUT_OF_MEMORY;
    }
  }
  return hold(result, POINTERS, result == CUDA_SUCCESS ? *pointer : 0, gpu, CHARGE_DEVICE, charge, context);
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  return RELEASE(POINTERS, pointer, REAL(cuMemFree_v2, pointer));
}

/* These free plain allocations too. A pool's allocations are not among the holdings. */
CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  return RELEASE(POINTERS, pointer, REAL(cuMemFreeAsync, pointer, stream));
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream) {
  return RELEASE(POINTERS, pointer, REAL(cuMemFreeAsync_ptsz, pointer, stream));
}

/* A sparse or deferred array gets its memory from cuMemCreate. */
static uint64_t size_of(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  return !shape || shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING) ? 0
                                                                                        : array_bytes(shape, levels);
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape) {
  uint64_t bytes =
      shape
          ? size_of(&(CUDA_ARRAY3D_DESCRIPTOR){shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0}, 1)
          : 0;
  ALLOCATE(ARRAYS, CHARGE_DEVICE, array, bytes, REAL(cuArrayCreate_v2, array, shape));
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
  ALLOCATE(ARRAYS, CHARGE_DEVICE, array, size_of(shape, 1), REAL(cuArray3DCreate_v2, array, shape));
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  ALLOCATE(ARRAYS, CHARGE_DEVICE, array, size_of(shape, levels), REAL(cuMipmappedArrayCreate, array, shape, levels));
}

CUresult cuArrayDestroy(CUarray array) {
  return RELEASE(ARRAYS, (uintptr_t)array, REAL(cuArrayDestroy, array));
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
  return RELEASE(ARRAYS, (uintptr_t)array, REAL(cuMipmappedArrayDestroy, array));
}
