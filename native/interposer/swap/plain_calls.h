/* Swap's forms of the calls that allocate and free plain, pitched and managed memory, and arrays. */
#ifndef GORUN_SWAP_PLAIN_CALLS_H
#define GORUN_SWAP_PLAIN_CALLS_H

#include "../core/gpu.h"

CUresult swap_cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes);
CUresult swap_cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element);
CUresult swap_cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags);
CUresult swap_cuMemFree_v2(CUdeviceptr pointer);
CUresult swap_cuMemFreeAsync(CUdeviceptr pointer, CUstream stream);
CUresult swap_cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream);
CUresult swap_cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape);
CUresult swap_cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape);
CUresult swap_cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels);
CUresult swap_cuArrayDestroy(CUarray array);
CUresult swap_cuMipmappedArrayDestroy(CUmipmappedArray array);

#endif
