#ifndef GORUN_ARRAY_BYTES_H
#define GORUN_ARRAY_BYTES_H

#include "cuda_types.h"

/* The bytes of an array's elements over all its levels, without the driver's padding. A compressed
 * or packed format is taken at four bytes a channel, which is too much rather than too little. */
static inline uint64_t array_bytes(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  double element = 4, bytes = 0;
  if (shape->Format == CU_AD_FORMAT_UNSIGNED_INT8 || shape->Format == CU_AD_FORMAT_SIGNED_INT8) {
    element = 1;
  }
  if (shape->Format == CU_AD_FORMAT_UNSIGNED_INT16 || shape->Format == CU_AD_FORMAT_SIGNED_INT16 ||
      shape->Format == CU_AD_FORMAT_HALF) {
    element = 2;
  }
  int depth_shrinks = !(shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP));
  for (unsigned level = 0; level == 0 || (level < levels && level < 32); level++) {
    size_t sides[] = {shape->Width >> level, shape->Height >> level, shape->Depth >> (depth_shrinks ? level : 0)};
    double elements = 1;
    for (int i = 0; i < 3; i++) {
      elements *= sides[i] ? (double)sides[i] : 1;
    }
    bytes += elements * element * shape->NumChannels;
  }
  return bytes < 0x1p62 ? (uint64_t)bytes : 1ULL << 62;
}

#endif
