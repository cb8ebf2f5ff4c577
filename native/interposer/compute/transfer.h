/* What the scheduler needs to know of a copy or a memset, whichever of the driver's many forms asks for it.
 *
 * A copy between the host and the device takes turns on its direction of the link. Everything else, a copy to another
 * GPU included, is scheduled with kernels. */
#ifndef GORUN_TRANSFER_H
#define GORUN_TRANSFER_H

#include "../../cuda/cuda_types.h"
#include "policy/work.h"

struct transfer_end {
  CUmemorytype type;
  CUdeviceptr address; /* read only for CU_MEMORYTYPE_UNIFIED, to ask the driver where it is */
};

/* All zeroes is a transfer that is not scheduled. It stands for a malformed call, which the driver will refuse. */
struct transfer {
  struct transfer_end to;
  struct transfer_end from;
  uint64_t bytes;
};

static inline struct transfer transfer_in(uint64_t bytes) {
  return (struct transfer){.to.type = CU_MEMORYTYPE_DEVICE, .from.type = CU_MEMORYTYPE_HOST, .bytes = bytes};
}

static inline struct transfer transfer_out(uint64_t bytes) {
  return (struct transfer){.to.type = CU_MEMORYTYPE_HOST, .from.type = CU_MEMORYTYPE_DEVICE, .bytes = bytes};
}

static inline struct transfer transfer_in_device(uint64_t bytes) {
  return (struct transfer){.to.type = CU_MEMORYTYPE_DEVICE, .from.type = CU_MEMORYTYPE_DEVICE, .bytes = bytes};
}

static inline struct transfer transfer_between(CUdeviceptr to, CUdeviceptr from, uint64_t bytes) {
  return (struct transfer){.to = {CU_MEMORYTYPE_UNIFIED, to}, .from = {CU_MEMORYTYPE_UNIFIED, from}, .bytes = bytes};
}

/* These take a call's own arguments, which may be null. A batch counts as one transfer of all its bytes, in the
 * direction of its largest copy. */
struct transfer transfer_of_2d(const CUDA_MEMCPY2D *copy);
struct transfer transfer_of_3d(const CUDA_MEMCPY3D *copy);
struct transfer transfer_of_3d_peer(const CUDA_MEMCPY3D_PEER *copy);
struct transfer transfer_of_batch(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes, size_t count);
struct transfer transfer_of_3d_batch(const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count);

static inline bool transfer_is_device_type(CUmemorytype type) {
  return type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_ARRAY;
}

/* A small copy that may use the link is not scheduled. This asks the driver nothing. */
static inline bool transfer_is_scheduled(struct transfer transfer) {
  bool is_in_device = transfer_is_device_type(transfer.to.type) && transfer_is_device_type(transfer.from.type);
  return is_in_device || transfer.bytes >= WORK_MIN_LINK_BYTES;
}

struct work transfer_work(struct transfer transfer);

#endif
