/* Every copy and memset of the driver, but for the 32-bit forms from before CUDA 3.2. The rows are as in
 * cuda_functions.h, whose tables include these.
 *
 * A blocking call has a twin, symbol_ptds, for the per-thread default stream. Its table takes the suffix as a
 * parameter: nothing, or _ptds. */
#ifndef GORUN_COPY_FUNCTIONS_H
#define GORUN_COPY_FUNCTIONS_H

/* The parameters that several forms share. */
#define CUDA_PEER_COPY CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes
#define CUDA_MEMSET_1D(type) CUdeviceptr to, type value, size_t count
#define CUDA_MEMSET_2D(type) CUdeviceptr to, size_t pitch, type value, size_t width, size_t height
#define CUDA_COPY_BATCH                                                                            \
  CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, CUmemcpyAttributes *attributes, \
      size_t *attribute_starts, size_t attribute_count

/* ---- What the CPU driver implements ---- */

#define CUDA_BLOCKING_COPIES(F, suffix)                                                            \
  F(cuMemcpy##suffix, cuMemcpy, 4000, (CUdeviceptr to, CUdeviceptr from, size_t bytes))            \
  F(cuMemcpyHtoD_v2##suffix, cuMemcpyHtoD, 3020, (CUdeviceptr to, const void *from, size_t bytes)) \
  F(cuMemcpyDtoH_v2##suffix, cuMemcpyDtoH, 3020, (void *to, CUdeviceptr from, size_t bytes))       \
  F(cuMemcpyDtoD_v2##suffix, cuMemcpyDtoD, 3020, (CUdeviceptr to, CUdeviceptr from, size_t bytes)) \
  F(cuMemcpyPeer##suffix, cuMemcpyPeer, 4000, (CUDA_PEER_COPY))                                    \
  F(cuMemcpy2D_v2##suffix, cuMemcpy2D, 3020, (const CUDA_MEMCPY2D *copy))                          \
  F(cuMemcpy2DUnaligned_v2##suffix, cuMemcpy2DUnaligned, 3020, (const CUDA_MEMCPY2D *copy))        \
  F(cuMemcpy3D_v2##suffix, cuMemcpy3D, 3020, (const CUDA_MEMCPY3D *copy))                          \
  F(cuMemcpy3DPeer##suffix, cuMemcpy3DPeer, 4000, (const CUDA_MEMCPY3D_PEER *copy))                \
  F(cuMemsetD8_v2##suffix, cuMemsetD8, 3020, (CUDA_MEMSET_1D(unsigned char)))                      \
  F(cuMemsetD16_v2##suffix, cuMemsetD16, 3020, (CUDA_MEMSET_1D(unsigned short)))                   \
  F(cuMemsetD32_v2##suffix, cuMemsetD32, 3020, (CUDA_MEMSET_1D(unsigned)))                         \
  F(cuMemsetD2D8_v2##suffix, cuMemsetD2D8, 3020, (CUDA_MEMSET_2D(unsigned char)))                  \
  F(cuMemsetD2D16_v2##suffix, cuMemsetD2D16, 3020, (CUDA_MEMSET_2D(unsigned short)))               \
  F(cuMemsetD2D32_v2##suffix, cuMemsetD2D32, 3020, (CUDA_MEMSET_2D(unsigned)))

#define CUDA_STREAM_COPIES(S)                                                                                         \
  S(cuMemcpyAsync, cuMemcpyAsync, 4000, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream))            \
  S(cuMemcpyHtoDAsync_v2, cuMemcpyHtoDAsync, 3020, (CUdeviceptr to, const void *from, size_t bytes, CUstream stream)) \
  S(cuMemcpyDtoHAsync_v2, cuMemcpyDtoHAsync, 3020, (void *to, CUdeviceptr from, size_t bytes, CUstream stream))       \
  S(cuMemcpyDtoDAsync_v2, cuMemcpyDtoDAsync, 3020, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)) \
  S(cuMemcpyPeerAsync, cuMemcpyPeerAsync, 4000, (CUDA_PEER_COPY, CUstream stream))                                    \
  S(cuMemcpy2DAsync_v2, cuMemcpy2DAsync, 3020, (const CUDA_MEMCPY2D *copy, CUstream stream))                          \
  S(cuMemcpy3DAsync_v2, cuMemcpy3DAsync, 3020, (const CUDA_MEMCPY3D *copy, CUstream stream))                          \
  S(cuMemcpy3DPeerAsync, cuMemcpy3DPeerAsync, 4000, (const CUDA_MEMCPY3D_PEER *copy, CUstream stream))                \
  S(cuMemsetD8Async, cuMemsetD8Async, 3020, (CUDA_MEMSET_1D(unsigned char), CUstream stream))                         \
  S(cuMemsetD16Async, cuMemsetD16Async, 3020, (CUDA_MEMSET_1D(unsigned short), CUstream stream))                      \
  S(cuMemsetD32Async, cuMemsetD32Async, 3020, (CUDA_MEMSET_1D(unsigned), CUstream stream))                            \
  S(cuMemsetD2D8Async, cuMemsetD2D8Async, 3020, (CUDA_MEMSET_2D(unsigned char), CUstream stream))                     \
  S(cuMemsetD2D16Async, cuMemsetD2D16Async, 3020, (CUDA_MEMSET_2D(unsigned short), CUstream stream))                  \
  S(cuMemsetD2D32Async, cuMemsetD2D32Async, 3020, (CUDA_MEMSET_2D(unsigned), CUstream stream))

/* ---- What only the interposer needs: arrays, batches, and copies with attributes ---- */

#define CUDA_BLOCKING_ARRAY_COPIES(F, suffix)                                                                 \
  F(cuMemcpyHtoA_v2##suffix, cuMemcpyHtoA, 3020, (CUarray to, size_t offset, const void *from, size_t bytes)) \
  F(cuMemcpyAtoH_v2##suffix, cuMemcpyAtoH, 3020, (void *to, CUarray from, size_t offset, size_t bytes))       \
  F(cuMemcpyDtoA_v2##suffix, cuMemcpyDtoA, 3020, (CUarray to, size_t offset, CUdeviceptr from, size_t bytes)) \
  F(cuMemcpyAtoD_v2##suffix, cuMemcpyAtoD, 3020, (CUdeviceptr to, CUarray from, size_t offset, size_t bytes)) \
  F(cuMemcpyAtoA_v2##suffix, cuMemcpyAtoA, 3020,                                                              \
    (CUarray to, size_t to_offset, CUarray from, size_t from_offset, size_t bytes))

#define CUDA_OTHER_COPIES(F, S)                                                                                \
  CUDA_BLOCKING_COPIES(F, _ptds)                                                                               \
  CUDA_BLOCKING_ARRAY_COPIES(F, )                                                                              \
  CUDA_BLOCKING_ARRAY_COPIES(F, _ptds)                                                                         \
  S(cuMemcpyHtoAAsync_v2, cuMemcpyHtoAAsync, 3020,                                                             \
    (CUarray to, size_t offset, const void *from, size_t bytes, CUstream stream))                              \
  S(cuMemcpyAtoHAsync_v2, cuMemcpyAtoHAsync, 3020,                                                             \
    (void *to, CUarray from, size_t offset, size_t bytes, CUstream stream))                                    \
  S(cuMemcpyBatchAsync, cuMemcpyBatchAsync, 12080, (CUDA_COPY_BATCH, size_t *failed, CUstream stream))         \
  S(cuMemcpyBatchAsync_v2, cuMemcpyBatchAsync, 13000, (CUDA_COPY_BATCH, CUstream stream))                      \
  S(cuMemcpy3DBatchAsync, cuMemcpy3DBatchAsync, 12080,                                                         \
    (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed, unsigned long long flags, CUstream stream)) \
  S(cuMemcpy3DBatchAsync_v2, cuMemcpy3DBatchAsync, 13000,                                                      \
    (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, unsigned long long flags, CUstream stream))                 \
  S(cuMemcpyWithAttributesAsync, cuMemcpyWithAttributesAsync, 13020,                                           \
    (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUmemcpyAttributes *attributes, CUstream stream))         \
  S(cuMemcpy3DWithAttributesAsync, cuMemcpy3DWithAttributesAsync, 13020,                                       \
    (CUDA_MEMCPY3D_BATCH_OP * copy, unsigned long long flags, CUstream stream))

#define CUDA_ALL_COPIES(F, S) CUDA_BLOCKING_COPIES(F, ) CUDA_STREAM_COPIES(S) CUDA_OTHER_COPIES(F, S)

/* Gives the parameter list of the form on a stream, from that of the blocking form. */
#define CUDA_LIST(...) __VA_ARGS__
#define CUDA_WITH_STREAM(parameters) (CUDA_LIST parameters, CUstream stream)

#endif
