/* Every copy and memset. Each wrapper only says which transfer (transfer.h) its arguments describe. */
#include "admission.h"
#include "transfer.h"
#include "waits.h"

/* A call that takes no stream may wait for all the work before it, however small the transfer is. */
static bool count_wait_and_check(struct transfer transfer) {
  waits_end_step();
  return transfer_is_scheduled(transfer);
}

/* Each of these macros takes the symbol, its transfer, its parameter list, and the same names to pass to the driver. */

/* Defines a function that takes a stream, and its _ptsz twin. */
#define DEFINE_ON_STREAM(symbol, transfer, ...) \
  DEFINE_SCHEDULED_TWINS(symbol, stream, transfer_is_scheduled(transfer), transfer_work(transfer), __VA_ARGS__)

/* Defines a function that takes no stream, and its _ptds twin. */
#define DEFINE_BLOCKING(symbol, transfer, ...)                                                                   \
  DEFINE_SCHEDULED(symbol, CU_STREAM_LEGACY, NO_STREAM, count_wait_and_check(transfer), transfer_work(transfer), \
                   __VA_ARGS__)                                                                                  \
  DEFINE_SCHEDULED(symbol##_ptds, CU_STREAM_PER_THREAD, NO_STREAM, count_wait_and_check(transfer),               \
                   transfer_work(transfer), __VA_ARGS__)

/* Defines both, where the second has the same parameters and then a stream. */
#define DEFINE_BOTH(blocking, on_stream, transfer, parameters, ...) \
  DEFINE_BLOCKING(blocking, transfer, parameters, __VA_ARGS__)      \
  DEFINE_ON_STREAM(on_stream, transfer, CUDA_WITH_STREAM(parameters), __VA_ARGS__, stream)

// clang-format off

/* ---- Linear memory ---- */

DEFINE_BOTH(cuMemcpy, cuMemcpyAsync, transfer_between(to, from, bytes),
            (CUdeviceptr to, CUdeviceptr from, size_t bytes), to, from, bytes)

DEFINE_BOTH(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, transfer_in(bytes),
            (CUdeviceptr to, const void *from, size_t bytes), to, from, bytes)

DEFINE_BOTH(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, transfer_out(bytes),
            (void *to, CUdeviceptr from, size_t bytes), to, from, bytes)

DEFINE_BOTH(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, transfer_in_device(bytes),
            (CUdeviceptr to, CUdeviceptr from, size_t bytes), to, from, bytes)

DEFINE_BOTH(cuMemcpyPeer, cuMemcpyPeerAsync, transfer_in_device(bytes),
            (CUDA_PEER_COPY), to, to_context, from, from_context, bytes)

DEFINE_ON_STREAM(cuMemcpyWithAttributesAsync, transfer_between(to, from, bytes),
                 (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUmemcpyAttributes *attributes, CUstream stream),
                 to, from, bytes, attributes, stream)

/* ---- Arrays ---- */

DEFINE_BOTH(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, transfer_in(bytes),
            (CUarray to, size_t offset, const void *from, size_t bytes), to, offset, from, bytes)

DEFINE_BOTH(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, transfer_out(bytes),
            (void *to, CUarray from, size_t offset, size_t bytes), to, from, offset, bytes)

DEFINE_BLOCKING(cuMemcpyDtoA_v2, transfer_in_device(bytes),
                (CUarray to, size_t offset, CUdeviceptr from, size_t bytes), to, offset, from, bytes)

DEFINE_BLOCKING(cuMemcpyAtoD_v2, transfer_in_device(bytes),
                (CUdeviceptr to, CUarray from, size_t offset, size_t bytes), to, from, offset, bytes)

DEFINE_BLOCKING(cuMemcpyAtoA_v2, transfer_in_device(bytes),
                (CUarray to, size_t to_offset, CUarray from, size_t from_offset, size_t bytes),
                to, to_offset, from, from_offset, bytes)

/* ---- Two and three dimensions ---- */

DEFINE_BOTH(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, transfer_of_2d(copy), (const CUDA_MEMCPY2D *copy), copy)

DEFINE_BLOCKING(cuMemcpy2DUnaligned_v2, transfer_of_2d(copy), (const CUDA_MEMCPY2D *copy), copy)

DEFINE_BOTH(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, transfer_of_3d(copy), (const CUDA_MEMCPY3D *copy), copy)

DEFINE_BOTH(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, transfer_of_3d_peer(copy), (const CUDA_MEMCPY3D_PEER *copy), copy)

DEFINE_ON_STREAM(cuMemcpy3DWithAttributesAsync, transfer_of_3d_batch(copy, 1),
                 (CUDA_MEMCPY3D_BATCH_OP *copy, unsigned long long flags, CUstream stream), copy, flags, stream)

/* ---- Batches ---- */

DEFINE_ON_STREAM(cuMemcpyBatchAsync, transfer_of_batch(to, from, sizes, count),
                 (CUDA_COPY_BATCH, size_t *failed, CUstream stream),
                 to, from, sizes, count, attributes, attribute_starts, attribute_count, failed, stream)

DEFINE_ON_STREAM(cuMemcpyBatchAsync_v2, transfer_of_batch(to, from, sizes, count),
                 (CUDA_COPY_BATCH, CUstream stream),
                 to, from, sizes, count, attributes, attribute_starts, attribute_count, stream)

DEFINE_ON_STREAM(cuMemcpy3DBatchAsync, transfer_of_3d_batch(copies, count),
                 (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed, unsigned long long flags,
                  CUstream stream),
                 count, copies, failed, flags, stream)

DEFINE_ON_STREAM(cuMemcpy3DBatchAsync_v2, transfer_of_3d_batch(copies, count),
                 (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, unsigned long long flags, CUstream stream),
                 count, copies, flags, stream)

/* ---- Memsets ---- */

#define DEFINE_MEMSETS(bits, type)                                                            \
  DEFINE_BOTH(cuMemsetD##bits##_v2, cuMemsetD##bits##Async,                                   \
              transfer_in_device(count * sizeof value),                                       \
              (CUDA_MEMSET_1D(type)), to, value, count)                                       \
  DEFINE_BOTH(cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async,                               \
              transfer_in_device(width * height * sizeof value),                              \
              (CUDA_MEMSET_2D(type)), to, pitch, value, width, height)

DEFINE_MEMSETS(8, unsigned char)
DEFINE_MEMSETS(16, unsigned short)
DEFINE_MEMSETS(32, unsigned)
// clang-format on
