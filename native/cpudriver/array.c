/* CUDA arrays. They only take up memory here: an array's handle is the pointer of a plain allocation. */
#include "../cuda/array_bytes.h"
#include "api.h"

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  CUdeviceptr pointer = 0;
  CUresult result = cuMemAlloc_v2(&pointer, array_bytes(shape, levels));
  *array = host_pointer(pointer);
  return result;
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
  CUdeviceptr pointer;
  TRY(cuMemAlloc_v2(&pointer, array_bytes(shape, 1)));
  *array = host_pointer(pointer);
  return CUDA_SUCCESS;
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape) {
  CUDA_ARRAY3D_DESCRIPTOR flat = {
      .Width = shape->Width,
      .Height = shape->Height,
      .Format = shape->Format,
      .NumChannels = shape->NumChannels,
  };
  return cuArray3DCreate_v2(array, &flat);
}

CUresult cuArrayDestroy(CUarray array) {
  return cuMemFree_v2(device_pointer(array));
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
  return cuMemFree_v2(device_pointer(array));
}
