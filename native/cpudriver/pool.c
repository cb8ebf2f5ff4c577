#include "pool.h"

#include <stdatomic.h>

#include "../handlemap/handlemap.h"
#include "capacity.h"
#include "device.h"
#include "lock.h"
#include "machine.h"

enum {
  CHUNK_BYTES = 32 << 20
};

/* A pool is never freed, because a destroyed one lives on while it has allocations. The driver lock guards it. */
struct CUmemPoolHandle_st {
  CUdevice device;
  bool on_host;            /* then it takes none of a device's capacity */
  uint64_t reserved_bytes; /* whole chunks */
  uint64_t used_bytes;
  uint64_t release_threshold_bytes; /* what it keeps at a synchronisation */
  CUmemoryPool next;
};

static _Atomic(CUmemoryPool) all_pools; /* atomic, so that a process without pools can skip the lock */
static CUmemoryPool default_pools[MACHINE_MAX_DEVICES];
static struct handle_map allocations; /* by device pointer; an entry's `owner` is its pool */

/* Returns null if the host is out of memory. Needs the driver lock. */
static CUmemoryPool new_pool(CUdevice device, bool on_host) {
  CUmemoryPool pool = malloc(sizeof *pool);
  if (!pool) {
    return NULL;
  }

  *pool = (struct CUmemPoolHandle_st){.device = device, .on_host = on_host, .next = all_pools};
  all_pools = pool;
  return pool;
}

/* Reserves enough chunks to hold `bytes` in all. Needs the driver lock. */
static CUresult grow(CUmemoryPool pool, uint64_t bytes) {
  uint64_t needed = round_up(bytes, CHUNK_BYTES);
  if (needed <= pool->reserved_bytes) {
    return CUDA_SUCCESS;
  }

  if (!pool->on_host) {
    TRY(capacity_take(pool->device, needed - pool->reserved_bytes));
  }
  pool->reserved_bytes = needed;
  return CUDA_SUCCESS;
}

/* Releases the chunks that hold neither allocations nor the first `keep` bytes. Needs the driver lock. */
static void trim(CUmemoryPool pool, uint64_t keep) {
  if (keep >= pool->reserved_bytes) {
    return;
  }

  if (keep < pool->used_bytes) {
    keep = pool->used_bytes;
  }
  keep = round_up(keep, CHUNK_BYTES);

  if (!pool->on_host) {
    capacity_return(pool->device, pool->reserved_bytes - keep);
  }
  pool->reserved_bytes = keep;
}

static CUresult allocate_locked(CUmemoryPool pool, CUdeviceptr *pointer, size_t bytes) {
  TRY(grow(pool, pool->used_bytes + bytes));

  void *memory = aligned_alloc(CAPACITY_ALIGNMENT_BYTES, bytes);
  if (!memory) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  struct handle_entry entry = {.key = device_pointer(memory), .bytes = bytes, .owner = pool};
  if (!handle_map_put(&allocations, entry)) {
    free(memory);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  pool->used_bytes += bytes;
  *pointer = entry.key;
  return CUDA_SUCCESS;
}

CUresult pool_allocate(CUmemoryPool pool, CUdeviceptr *pointer, size_t bytes) {
  driver_lock();
  CUresult result = allocate_locked(pool, pointer, bytes);
  driver_unlock();
  return result;
}

bool pool_give_back(CUdeviceptr pointer) {
  struct handle_entry entry;

  driver_lock();
  bool found = handle_map_take(&allocations, pointer, &entry);
  if (found) {
    CUmemoryPool pool = entry.owner;
    pool->used_bytes -= entry.bytes;
  }
  driver_unlock();
  return found;
}

bool pool_find(CUdeviceptr address, struct region *region) {
  const struct handle_entry *entry = region_entry(&allocations, address);
  if (!entry) {
    return false;
  }

  CUmemoryPool pool = entry->owner;
  *region = (struct region){
      .kind = pool->on_host ? REGION_PINNED : REGION_POOL,
      .start = entry->key,
      .bytes = entry->bytes,
      .device = pool->device,
  };
  return true;
}

void pool_trim_all(void) {
  if (!all_pools) {
    return;
  }

  driver_lock();
  for (CUmemoryPool pool = all_pools; pool; pool = pool->next) {
    trim(pool, pool->release_threshold_bytes);
  }
  driver_unlock();
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
  TRY(device_check(device));

  driver_lock();
  if (!default_pools[device]) {
    default_pools[device] = new_pool(device, false);
  }
  *pool = default_pools[device];
  driver_unlock();

  return *pool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* There is no cuDeviceSetMemPool here, so a device's current pool is always its default one. */
CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) {
  return cuDeviceGetDefaultMemPool(pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  bool on_host = properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE;
  CUdevice device = on_host ? 0 : properties->location.id;
  TRY(device_check(device));

  driver_lock();
  *pool = new_pool(device, on_host);
  driver_unlock();

  return *pool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
  driver_lock();
  trim(pool, keep);
  driver_unlock();
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  driver_lock();
  pool->release_threshold_bytes = 0; /* later synchronisations release what is still allocated now */
  trim(pool, 0);
  driver_unlock();
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }

  driver_lock();
  pool->release_threshold_bytes = *(uint64_t *)value;
  driver_unlock();
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  uint64_t *bytes = value;
  CUresult result = CUDA_SUCCESS;

  driver_lock();
  switch (attribute) {
  case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
    *bytes = pool->release_threshold_bytes;
    break;
  case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
    *bytes = pool->reserved_bytes;
    break;
  case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
    *bytes = pool->used_bytes;
    break;
  default:
    result = CUDA_ERROR_NOT_SUPPORTED;
  }
  driver_unlock();
  return result;
}
