/* The virtual-memory API. Physical memory is charged, to the device that it was asked of, until it
 * is both released and unmapped. It needs no context. */
#include <stdlib.h>
#include <string.h>

#include "../handlemap/handlemap.h"
#include "account.h"
#include "fork.h"

/* Mappings point here and not at a handle, whose value the driver may reuse once it is released. */
struct physical {
  const struct gpu *gpu;
  uint64_t bytes;
  int references; /* its handle's entry, and each mapping */
};

/* Held across the driver's calls, so that a handle or an address is not reused before we have let it go. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct handle_map handles,
    mappings; /* an entry's owner is its physical memory, or null if that is not charged */

static void forget_physical(void) {
  handles = mappings = (struct handle_map){NULL, 0, 0};
  pthread_mutex_init(&lock, NULL);
}
AFTER_FORK(forget_physical)

static void drop(struct physical *physical) {
  if (!physical || --physical->references) {
    return;
  }
  account_begin(physical->gpu);
  account_adjust(physical->gpu, CHARGE_DEVICE, -(int64_t)physical->bytes);
  account_end(physical->gpu);
  free(physical);
}

static void add_handle(CUmemGenericAllocationHandle handle, struct physical *physical) {
  physical->references++;
  handle_map_put(&handles, (struct handle_entry){.key = handle, .owner = physical, .references = 1});
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
  struct gpu *gpu;
  TRY(gpu_of(properties && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? properties->location.id : -1,
             &gpu));
  if (!is_capped(gpu)) {
    return REAL(cuMemCreate, handle, bytes, properties, flags);
  }
  struct physical *physical = malloc(sizeof *physical);
  if (!physical || !account_admit(gpu, CHARGE_DEVICE, bytes)) {
    free(physical);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *physical = (struct physical){gpu, bytes, 1};
  CUresult result = REAL(cuMemCreate, handle, bytes, properties, flags);
  pthread_mutex_lock(&lock);
  if (result == CUDA_SUCCESS) {
    add_handle(*handle, physical);
  }
  drop(physical);
  pthread_mutex_unlock(&lock);
  account_end(gpu);
  return result;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  pthread_mutex_lock(&lock);
  CUresult result = REAL(cuMemRelease, handle);
  struct handle_entry *entry = result == CUDA_SUCCESS ? handle_map_find(&handles, handle) : NULL, taken;
  if (entry && --entry->references == 0 && handle_map_take(&handles, handle, &taken)) {
    drop(taken.owner);
  }
  pthread_mutex_unlock(&lock);
  return result;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
  pthread_mutex_lock(&lock);
  CUresult result = REAL(cuMemRetainAllocationHandle, handle, address);
  struct handle_entry *entry = result == CUDA_SUCCESS ? handle_map_find(&handles, *handle) : NULL;
  if (entry) {
    entry->references++;
  } else if (result == CUDA_SUCCESS) { /* it had been released, and lived on by its mapping */
    while ((entry = handle_map_next(&mappings, entry)) && (uintptr_t)address - entry->key >= entry->bytes) {
      continue;
    }
    if (entry && entry->owner) {
      add_handle(*handle, entry->owner);
    }
  }
  pthread_mutex_unlock(&lock);
  return result;
}

CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  pthread_mutex_lock(&lock);
  struct handle_entry *entry = handle_map_find(&handles, handle);
  struct physical *physical = entry ? entry->owner : NULL;
  if (physical) {
    physical->references++;
  }
  pthread_mutex_unlock(&lock);
  /* Unlocked, since mapping a multicast object waits for the other devices to join it. */
  CUresult result = REAL(cuMemMap, pointer, bytes, offset, handle, flags);
  pthread_mutex_lock(&lock);
  if (result == CUDA_SUCCESS) {
    handle_map_put(&mappings, (struct handle_entry){.key = pointer, .bytes = bytes, .owner = physical});
  } else {
    drop(physical);
  }
  pthread_mutex_unlock(&lock);
  return result;
}

/* The range may cover several mappings, end to end. */
CUresult cuMemUnmap(CUdeviceptr pointer, size_t bytes) {
  pthread_mutex_lock(&lock);
  CUresult result = REAL(cuMemUnmap, pointer, bytes);
  struct handle_entry mapping;
  for (CUdeviceptr at = pointer; result == CUDA_SUCCESS && at - pointer < bytes; at += mapping.bytes) {
    if (handle_map_take(&mappings, at, &mapping)) {
      drop(mapping.owner);
    } else {
      mapping.bytes = 2 << 20; /* a gap, which is whole pages */
    }
  }
  pthread_mutex_unlock(&lock);
  return result;
}
