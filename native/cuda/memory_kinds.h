/* The ways to get memory on the first device, for testing a cap. */
#ifndef GORUN_MEMORY_KINDS_H
#define GORUN_MEMORY_KINDS_H

#include <string.h>

#include "cuda_functions.h"

static const CUmemAllocationProp on_first_device = {
    CU_MEM_ALLOCATION_TYPE_PINNED, 0, {CU_MEM_LOCATION_TYPE_DEVICE, 0}, NULL, {0}};

union held {
  CUdeviceptr pointer;
  CUarray array;
  CUmipmappedArray mipmap;
  CUgraphExec exec;
};

/* An array's bytes must be a multiple of 4 MiB. */
static inline CUresult take_memory(const struct cuda_driver *d, const char *kind, size_t bytes, CUstream stream,
                                   CUmemoryPool pool, union held *held) {
  CUDA_ARRAY3D_DESCRIPTOR cube = {1024, 256, bytes >> 22, CU_AD_FORMAT_FLOAT, 4, 0};
#define WAY(name, symbol, ...) \
  if (!strcmp(kind, name))     \
  return d->symbol ? d->symbol(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED
  WAY("plain", cuMemAlloc_v2, &held->pointer, bytes);
  WAY("pitched", cuMemAllocPitch_v2, &held->pointer, &(size_t){0}, 4, bytes / 512, 4);
  WAY("managed", cuMemAllocManaged, &held->pointer, bytes, CU_MEM_ATTACH_GLOBAL);
  WAY("async", cuMemAllocAsync, &held->pointer, bytes, stream);
  WAY("async-ptsz", cuMemAllocAsync_ptsz, &held->pointer, bytes, NULL);
  WAY("pool", cuMemAllocFromPoolAsync, &held->pointer, bytes, pool, stream);
  WAY("pool-ptsz", cuMemAllocFromPoolAsync_ptsz, &held->pointer, bytes, pool, NULL);
  WAY("virtual", cuMemCreate, &held->pointer, bytes, &on_first_device, 0);
  WAY("array", cuArrayCreate_v2, &held->array,
      &(CUDA_ARRAY_DESCRIPTOR){16384, bytes / 16384 / 16, CU_AD_FORMAT_FLOAT, 4});
  WAY("array3d", cuArray3DCreate_v2, &held->array, &cube);
  WAY("mipmap", cuMipmappedArrayCreate, &held->mipmap, &cube, 3);
#undef WAY
  return CUDA_ERROR_INVALID_VALUE;
}

#endif
