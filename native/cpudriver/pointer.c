#include "pointer.h"

#include "allocation.h"
#include "ipc.h"
#include "lock.h"
#include "pinned.h"
#include "pool.h"
#include "virtual_memory.h"

/* All zeroes describes an address that the driver does not know. */
struct pointer {
  CUdeviceptr address;
  struct region region;
  struct region range; /* as on a GPU, a mapping's is its whole reservation */
};

static CUresult describe(CUdeviceptr address, struct pointer *pointer) {
  *pointer = (struct pointer){0};
  struct region region;

  driver_lock();
  bool found = allocation_find(address, &region) || pool_find(address, &region) ||
               virtual_memory_find(address, &region) || ipc_find(address, &region) || pinned_find(address, &region);
  if (found) {
    *pointer = (struct pointer){.address = address, .region = region, .range = region};
    virtual_memory_find_reservation(address, &pointer->range);
  }
  driver_unlock();

  return found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static unsigned memory_type(const struct pointer *pointer) {
  if (!pointer->address) {
    return 0;
  }
  return pointer->region.kind == REGION_PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

static CUresult write_attribute(const struct pointer *pointer, CUpointer_attribute attribute, void *value) {
  const struct region *region = &pointer->region;
  bool host_can_reach = region->kind == REGION_PINNED || region->kind == REGION_MANAGED;

  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_CONTEXT:
    *(CUcontext *)value = region->context;
    break;
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    *(unsigned *)value = memory_type(pointer);
    break;
  case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    *(CUdeviceptr *)value = pointer->address;
    break;
  case CU_POINTER_ATTRIBUTE_HOST_POINTER:
    *(void **)value = host_can_reach ? host_pointer(pointer->address) : NULL;
    break;
  case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    *(unsigned *)value = region->kind == REGION_MANAGED;
    break;
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    *(int *)value = region->device;
    break;
  case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    *(unsigned *)value = pointer->address && region->kind == REGION_DEVICE;
    break;
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    *(CUdeviceptr *)value = pointer->range.start;
    break;
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    *(size_t *)value = pointer->range.bytes;
    break;
  case CU_POINTER_ATTRIBUTE_MAPPED:
    *(unsigned *)value = pointer->address != 0;
    break;
  default:
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return CUDA_SUCCESS;
}

bool pointer_is_on_device(CUdeviceptr address) {
  struct pointer pointer;
  describe(address, &pointer);
  return memory_type(&pointer) == CU_MEMORYTYPE_DEVICE;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  struct pointer pointer;
  TRY(describe(address, &pointer));
  return value ? write_attribute(&pointer, attribute, value) : CUDA_ERROR_INVALID_VALUE;
}

/* Unlike the singular form, this succeeds for an unknown address, and gives zeroes. */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr address) {
  if (!attributes || !values) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  struct pointer pointer;
  describe(address, &pointer);
  for (unsigned i = 0; i < count; i++) {
    TRY(write_attribute(&pointer, attributes[i], values[i]));
  }
  return CUDA_SUCCESS;
}

/* Copies here are synchronous already. As on a GPU, the attribute cannot be set on a mapping. */
CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  struct pointer pointer;
  TRY(describe(address, &pointer));
  if (!value || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return pointer.region.kind == REGION_VIRTUAL ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr address) {
  struct pointer pointer;
  if (describe(address, &pointer) != CUDA_SUCCESS) {
    return CUDA_ERROR_NOT_FOUND;
  }

  if (start) {
    *start = pointer.region.start;
  }
  if (bytes) {
    *bytes = pointer.region.bytes;
  }
  return CUDA_SUCCESS;
}
