#include "transfer.h"

#include "../core/driver.h"

/* The three descriptors are different types whose fields have the same names. */
#define TRANSFER_OF(copy, depth)                                \
  ((struct transfer){                                           \
      .to = {(copy)->dstMemoryType, (copy)->dstDevice},         \
      .from = {(copy)->srcMemoryType, (copy)->srcDevice},       \
      .bytes = (copy)->WidthInBytes * (copy)->Height * (depth), \
  })

struct transfer transfer_of_2d(const CUDA_MEMCPY2D *copy) {
  return copy ? TRANSFER_OF(copy, 1) : (struct transfer){0};
}

struct transfer transfer_of_3d(const CUDA_MEMCPY3D *copy) {
  return copy ? TRANSFER_OF(copy, copy->Depth) : (struct transfer){0};
}

struct transfer transfer_of_3d_peer(const CUDA_MEMCPY3D_PEER *copy) {
  return copy ? TRANSFER_OF(copy, copy->Depth) : (struct transfer){0};
}

struct batch_summary {
  struct transfer largest;
  uint64_t total_bytes;
};

static void add_to_batch(struct batch_summary *batch, struct transfer copy) {
  batch->total_bytes += copy.bytes;
  if (copy.bytes > batch->largest.bytes) {
    batch->largest = copy;
  }
}

static struct transfer whole_batch(struct batch_summary batch) {
  return (struct transfer){.to = batch.largest.to, .from = batch.largest.from, .bytes = batch.total_bytes};
}

struct transfer transfer_of_batch(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes, size_t count) {
  struct batch_summary batch = {0};
  for (size_t i = 0; to && from && sizes && i < count; i++) {
    add_to_batch(&batch, transfer_between(to[i], from[i], sizes[i]));
  }
  return whole_batch(batch);
}

static struct transfer_end end_of_operand(const CUmemcpy3DOperand *operand) {
  if (operand->type == CU_MEMCPY_OPERAND_TYPE_ARRAY) {
    return (struct transfer_end){.type = CU_MEMORYTYPE_ARRAY};
  }
  return (struct transfer_end){.type = CU_MEMORYTYPE_UNIFIED, .address = operand->op.ptr.ptr};
}

/* An array's extent is in elements, which are taken for bytes. The time that a transfer takes is measured anyway. */
struct transfer transfer_of_3d_batch(const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count) {
  struct batch_summary batch = {0};
  for (size_t i = 0; copies && i < count; i++) {
    const CUDA_MEMCPY3D_BATCH_OP *copy = &copies[i];
    uint64_t bytes = copy->extent.width * copy->extent.height * copy->extent.depth;
    add_to_batch(&batch, (struct transfer){end_of_operand(&copy->dst), end_of_operand(&copy->src), bytes});
  }
  return whole_batch(batch);
}

/* Memory that the driver does not know is pageable host memory. */
static bool is_on_device(struct transfer_end end) {
  if (end.type != CU_MEMORYTYPE_UNIFIED) {
    return transfer_is_device_type(end.type);
  }

  unsigned type = 0;
  CUresult result = REAL(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, end.address);
  return result == CUDA_SUCCESS && type != CU_MEMORYTYPE_HOST;
}

static enum resource resource_of(struct transfer transfer) {
  if (!is_on_device(transfer.from)) {
    return RESOURCE_COPY_IN;
  }
  return is_on_device(transfer.to) ? RESOURCE_COMPUTE : RESOURCE_COPY_OUT;
}

struct work transfer_work(struct transfer transfer) {
  return work_of_transfer(resource_of(transfer), transfer.bytes);
}
