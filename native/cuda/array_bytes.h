/* The size of a CUDA array, which the driver API does not report. */
#ifndef GORUN_ARRAY_BYTES_H
#define GORUN_ARRAY_BYTES_H

#include <stdbool.h>

#include "cuda_types.h"

enum {
  ARRAY_MAX_LEVELS = 32
};

/* More than any device has, and small enough to round up and to add without overflow. */
#define ARRAY_MAX_BYTES (1ULL << 62)

/* A compressed or packed format counts as four bytes a channel, which is an overestimate. */
static inline unsigned array_channel_bytes(CUarray_format format) {
  switch (format) {
  case CU_AD_FORMAT_UNSIGNED_INT8:
  case CU_AD_FORMAT_SIGNED_INT8:
    return 1;
  case CU_AD_FORMAT_UNSIGNED_INT16:
  case CU_AD_FORMAT_SIGNED_INT16:
  case CU_AD_FORMAT_HALF:
    return 2;
  default:
    return 4;
  }
}

/* Returns the length of a side at a mipmap level. It halves at each level, and is never less than 1. */
static inline double array_side(size_t length, unsigned level) {
  size_t halved = length >> level;
  return halved ? (double)halved : 1;
}

/* Returns the bytes of an array's elements over all its mipmap levels, without the driver's padding. The arithmetic is
 * in floating point, so that an absurd shape gives ARRAY_MAX_BYTES and cannot wrap around to a small size. */
static inline uint64_t array_bytes(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  if (levels < 1) {
    levels = 1;
  }
  if (levels > ARRAY_MAX_LEVELS) {
    levels = ARRAY_MAX_LEVELS;
  }

  bool depth_counts_layers = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
  double elements = 0;
  for (unsigned level = 0; level < levels; level++) {
    double depth = array_side(shape->Depth, depth_counts_layers ? 0 : level);
    elements += array_side(shape->Width, level) * array_side(shape->Height, level) * depth;
  }

  double bytes = elements * array_channel_bytes(shape->Format) * shape->NumChannels;
  return bytes < (double)ARRAY_MAX_BYTES ? (uint64_t)bytes : ARRAY_MAX_BYTES;
}

static inline CUDA_ARRAY3D_DESCRIPTOR array_as_3d(const CUDA_ARRAY_DESCRIPTOR *shape) {
  return (CUDA_ARRAY3D_DESCRIPTOR){
      .Width = shape->Width,
      .Height = shape->Height,
      .Format = shape->Format,
      .NumChannels = shape->NumChannels,
  };
}

#endif
