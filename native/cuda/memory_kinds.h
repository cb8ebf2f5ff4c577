/* Every way to allocate memory on the first device, by name. Tests of a memory limit try them all. */
#ifndef GORUN_MEMORY_KINDS_H
#define GORUN_MEMORY_KINDS_H

#include <string.h>

#include "cuda_functions.h"

static const CUmemAllocationProp on_first_device = {
    .type = CU_MEM_ALLOCATION_TYPE_PINNED,
    .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0},
};

/* The handle of an allocation. Its kind says which member is set. */
union held {
  CUdeviceptr pointer; /* also the handle from cuMemCreate */
  CUarray array;
  CUmipmappedArray mipmap;
  CUgraphExec exec;
};

/* The shapes that make a pitched allocation or an array take a given number of bytes. */
enum {
  KIND_PITCH_BYTES = 512, /* the driver pads each row to this */
  KIND_CHANNELS = 4,
  KIND_ELEMENT_BYTES = KIND_CHANNELS * sizeof(float),
  KIND_2D_WIDTH = 16384,
  KIND_3D_WIDTH = 1024,
  KIND_3D_HEIGHT = 256,
  KIND_MIPMAP_LEVELS = 3,
};

/* Allocates `bytes` in the named way. For an array they must be a multiple of 4 MiB. Fails with
 * CUDA_ERROR_NOT_SUPPORTED if the driver lacks the call, and with CUDA_ERROR_INVALID_VALUE for an unknown kind. */
static inline CUresult take_memory(const struct cuda_driver *driver, const char *kind, size_t bytes, CUstream stream,
                                   CUmemoryPool pool, union held *handle) {
  size_t pitch;
  size_t elements = bytes / KIND_ELEMENT_BYTES;
  CUDA_ARRAY_DESCRIPTOR flat = {
      .Width = KIND_2D_WIDTH,
      .Height = elements / KIND_2D_WIDTH,
      .Format = CU_AD_FORMAT_FLOAT,
      .NumChannels = KIND_CHANNELS,
  };
  CUDA_ARRAY3D_DESCRIPTOR cube = {
      .Width = KIND_3D_WIDTH,
      .Height = KIND_3D_HEIGHT,
      .Depth = elements / (KIND_3D_WIDTH * KIND_3D_HEIGHT),
      .Format = CU_AD_FORMAT_FLOAT,
      .NumChannels = KIND_CHANNELS,
  };

#define RETURN_IF_KIND(name, symbol, ...)                                           \
  if (strcmp(kind, name) == 0) {                                                    \
    return driver->symbol ? driver->symbol(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED; \
  }

  RETURN_IF_KIND("plain", cuMemAlloc_v2, &handle->pointer, bytes)
  RETURN_IF_KIND("pitched", cuMemAllocPitch_v2, &handle->pointer, &pitch, sizeof(float), bytes / KIND_PITCH_BYTES,
                 sizeof(float))
  RETURN_IF_KIND("managed", cuMemAllocManaged, &handle->pointer, bytes, CU_MEM_ATTACH_GLOBAL)
  RETURN_IF_KIND("async", cuMemAllocAsync, &handle->pointer, bytes, stream)
  RETURN_IF_KIND("async-ptsz", cuMemAllocAsync_ptsz, &handle->pointer, bytes, NULL)
  RETURN_IF_KIND("pool", cuMemAllocFromPoolAsync, &handle->pointer, bytes, pool, stream)
  RETURN_IF_KIND("pool-ptsz", cuMemAllocFromPoolAsync_ptsz, &handle->pointer, bytes, pool, NULL)
  RETURN_IF_KIND("virtual", cuMemCreate, &handle->pointer, bytes, &on_first_device, 0)
  RETURN_IF_KIND("array", cuArrayCreate_v2, &handle->array, &flat)
  RETURN_IF_KIND("array3d", cuArray3DCreate_v2, &handle->array, &cube)
  RETURN_IF_KIND("mipmap", cuMipmappedArrayCreate, &handle->mipmap, &cube, KIND_MIPMAP_LEVELS)
#undef RETURN_IF_KIND

  return CUDA_ERROR_INVALID_VALUE;
}

#endif
