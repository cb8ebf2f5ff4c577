/* Questions about an address. A plain allocation that is made of chunks must look like any other. */
#include "allocations.h"
#include "swap.h"

/* Keeps our numbers for buffers apart from the driver's. */
#define BUFFER_ID_TAG (1ULL << 62)

/* The driver has written a zero, of a width that its manual does not give. Every supported CPU is little-endian. */
static void set_flag(void *value, bool is_set) {
  *(unsigned char *)value = is_set;
}

/* Replaces what the driver has said of a chunk with what it would say of the whole allocation. Returns false for
 * an attribute in which the two do not differ. */
static bool correct_attribute(const struct swap_allocation *allocation, CUpointer_attribute attribute, void *value) {
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_CONTEXT:
    *(CUcontext *)value = allocation->owner;
    break;
  case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    set_flag(value, allocation->syncs_memops);
    break;
  case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    *(unsigned long long *)value = allocation->id | BUFFER_ID_TAG;
    break;
  case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    set_flag(value, allocation->origin == ORIGIN_PLAIN);
    break;
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    *(CUdeviceptr *)value = allocation->start;
    break;
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    *(size_t *)value = allocation->bytes;
    break;
  default:
    return false;
  }
  return true;
}

static bool is_in_chunk(CUdeviceptr pointer) {
  return swap_is_on() && chunks_have_address(pointer);
}

/* Keeps the whole allocation at an address on the GPU. */
static CUresult fix_allocation(CUdeviceptr pointer) {
  struct swap_allocation allocation = {.start = pointer, .bytes = 1};
  swap_allocation_read(pointer, &allocation);
  return swap_fix_range(allocation.start, allocation.bytes);
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  if (!is_in_chunk(pointer)) {
    return REAL(cuPointerGetAttribute, value, attribute, pointer);
  }

  if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS) {
    RETURN_IF_ERROR(fix_allocation(pointer));
  }

  CUresult result = WHILE_RESIDENT(REAL(cuPointerGetAttribute, value, attribute, pointer));
  struct swap_allocation allocation;
  if (!value || result == CUDA_ERROR_OUT_OF_MEMORY || !swap_allocation_read(pointer, &allocation)) {
    return result;
  }

  /* The driver refuses some questions about mapped memory, and then writes nothing. */
  if (result != CUDA_SUCCESS && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) {
    *(unsigned *)value = 0;
  }
  return correct_attribute(&allocation, attribute, value) ? CUDA_SUCCESS : result;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr pointer) {
  if (!is_in_chunk(pointer)) {
    return REAL(cuPointerGetAttributes, count, attributes, values, pointer);
  }
  RETURN_IF_ERROR(WHILE_RESIDENT(REAL(cuPointerGetAttributes, count, attributes, values, pointer)));

  struct swap_allocation allocation;
  bool is_plain = swap_allocation_read(pointer, &allocation);
  for (unsigned i = 0; is_plain && i < count; i++) {
    correct_attribute(&allocation, attributes[i], values[i]);
  }
  return CUDA_SUCCESS;
}

/* Programs set SYNC_MEMOPS just before they register memory for RDMA, which no hook can see. The driver refuses it for
 * mapped memory. */
CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  if (!value || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS || !is_in_chunk(pointer)) {
    return REAL(cuPointerSetAttribute, value, attribute, pointer);
  }
  RETURN_IF_ERROR(fix_allocation(pointer));

  lock_acquire(&chunks_lock);
  struct swap_allocation *allocation = swap_allocation_find_locked(pointer);
  if (allocation) {
    allocation->syncs_memops = *(const unsigned char *)value != 0;
  }
  lock_release(&chunks_lock);

  return allocation ? CUDA_SUCCESS : REAL(cuPointerSetAttribute, value, attribute, pointer);
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr pointer) {
  if (!swap_is_on()) {
    return REAL(cuMemGetAddressRange_v2, start, bytes, pointer);
  }

  lock_acquire(&chunks_lock);
  const struct mapping *mapping = mapping_find_locked(pointer, 1);
  if (mapping && start) {
    *start = mapping->allocation ? mapping->allocation->start : mapping->start;
  }
  if (mapping && bytes) {
    *bytes = mapping->allocation ? mapping->allocation->bytes : mapping->bytes;
  }
  lock_release(&chunks_lock);

  return mapping ? CUDA_SUCCESS : REAL(cuMemGetAddressRange_v2, start, bytes, pointer);
}
