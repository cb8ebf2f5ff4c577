#include "pools.h"

#include "../../handlemap/handlemap.h"
#include "../core/fork.h"
#include "../core/lock.h"
#include "policy/sizes.h"

/* Held across the driver's allocation, so that a pool's growth is attributed to the call that caused it. */
static struct lock pools_lock = LOCK_INITIALIZER(LOCK_POOLS);

/* By pool. An entry's bytes are what the pool counts for, and its device is NO_DEVICE if it is not counted. */
static struct handle_map pools;

static void forget_pools(void) {
  pools = (struct handle_map){0};
  lock_reset(&pools_lock);
}
AFTER_FORK(forget_pools)

static uint64_t read_attribute(const struct handle_entry *pool, CUmemPool_attribute attribute) {
  cuuint64_t value = 0;
  REAL(cuMemPoolGetAttribute, (CUmemoryPool)pool->key, attribute, &value);
  return value;
}

static uint64_t reserved_bytes(const struct handle_entry *pool) {
  return read_attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
}

static void set_counted_bytes(const struct gpu *gpu, struct handle_entry *pool, uint64_t bytes) {
  account_adjust(gpu, MEMORY_DEVICE, (int64_t)(bytes - pool->bytes));
  pool->bytes = bytes;
}

/* Counts more bytes for the pool. Returns false if the limit has no room for them. */
static bool try_to_grow(const struct gpu *gpu, struct handle_entry *pool, uint64_t more_bytes) {
  if (!account_try_add(gpu, MEMORY_DEVICE, more_bytes)) {
    return false;
  }
  pool->bytes += more_bytes;
  return true;
}

void pools_refresh(const struct gpu *gpu, bool trim) {
  lock_acquire(&pools_lock);
  for (struct handle_entry *pool = handle_map_next(&pools, NULL); pool; pool = handle_map_next(&pools, pool)) {
    if (pool->device != gpu->device) {
      continue;
    }
    if (trim) {
      REAL(cuMemPoolTrimTo, (CUmemoryPool)pool->key, 0);
    }
    set_counted_bytes(gpu, pool, reserved_bytes(pool));
  }
  lock_release(&pools_lock);
}

static void add_locked(CUmemoryPool pool, CUdevice device) {
  handle_map_put(&pools, (struct handle_entry){.key = (uintptr_t)pool, .device = (int16_t)device});
}

void pools_add(CUmemoryPool pool, CUdevice device) {
  lock_acquire(&pools_lock);
  add_locked(pool, device);
  lock_release(&pools_lock);
}

static bool is_default_pool_of(CUmemoryPool pool, CUdevice device) {
  CUmemoryPool default_pool = NULL;
  return REAL(cuDeviceGetDefaultMemPool, &default_pool, device) == CUDA_SUCCESS && default_pool == pool;
}

/* Returns the device whose default pool this is, or NO_DEVICE. */
static CUdevice device_of_default_pool(CUmemoryPool pool) {
  /* The current device is the likeliest, and asking another may wake it. */
  CUdevice current = driver_current_device();
  if (is_default_pool_of(pool, current)) {
    return current;
  }

  int count = 0;
  REAL(cuDeviceGetCount, &count);
  for (CUdevice device = 0; device < count; device++) {
    if (is_default_pool_of(pool, device)) {
      return device;
    }
  }
  return NO_DEVICE;
}

/* Returns the pool's entry, or null. A pool that we did not see created is some device's default pool. */
static struct handle_entry *find_or_add_locked(CUmemoryPool pool) {
  struct handle_entry *entry = handle_map_find(&pools, (uintptr_t)pool);
  if (entry || !pool) {
    return entry;
  }

  add_locked(pool, device_of_default_pool(pool));
  return handle_map_find(&pools, (uintptr_t)pool);
}

CUresult pools_destroy(CUmemoryPool pool, const struct gpu **freed_on) {
  *freed_on = NULL;
  lock_acquire(&pools_lock);

  CUresult result = REAL(cuMemPoolDestroy, pool);
  struct handle_entry entry;
  if (result == CUDA_SUCCESS && handle_map_take(&pools, (uintptr_t)pool, &entry) && entry.bytes != 0) {
    const struct gpu *gpu = gpu_get(entry.device);
    account_begin_change(gpu);
    set_counted_bytes(gpu, &entry, 0);
    account_end_change(gpu);
    *freed_on = gpu;
  }

  lock_release(&pools_lock);
  return result;
}

/* Only the driver knows by how much a pool will grow. So the least growth is counted before the call, and the rest
 * after it. If the rest does not fit, the allocation is undone. Returns false if the limit refused the allocation, and
 * otherwise sets *result to the driver's. */
static bool allocate_within_limit(const struct gpu *gpu, struct handle_entry *pool, CUdeviceptr *pointer, size_t bytes,
                                  CUstream stream, CUresult *result) {
  set_counted_bytes(gpu, pool, reserved_bytes(pool));
  uint64_t used = read_attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
  if (!try_to_grow(gpu, pool, size_of_pool_growth(bytes, pool->bytes, used))) {
    return false;
  }

  *result = REAL(cuMemAllocFromPoolAsync, pointer, bytes, (CUmemoryPool)pool->key, stream);
  uint64_t reserved = reserved_bytes(pool);
  if (*result != CUDA_SUCCESS || reserved <= pool->bytes) {
    set_counted_bytes(gpu, pool, reserved);
    return true;
  }

  if (!try_to_grow(gpu, pool, reserved - pool->bytes)) {
    REAL(cuMemFreeAsync, *pointer, stream);
    return false;
  }
  return true;
}

static CUresult try_allocate_locked(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream,
                                    const struct gpu **refused_on) {
  struct handle_entry *entry = find_or_add_locked(pool);
  const struct gpu *gpu;
  RETURN_IF_ERROR(gpu_find(entry ? entry->device : NO_DEVICE, &gpu));
  if (!gpu_has_memory_limit(gpu)) {
    return REAL(cuMemAllocFromPoolAsync, pointer, bytes, pool, stream);
  }

  CUresult result;
  account_begin_change(gpu);
  if (!allocate_within_limit(gpu, entry, pointer, bytes, stream, &result)) {
    *refused_on = gpu;
    result = CUDA_ERROR_OUT_OF_MEMORY;
  }
  account_end_change(gpu);
  return result;
}

CUresult pools_try_allocate(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream,
                            const struct gpu **refused_on) {
  *refused_on = NULL;
  lock_acquire(&pools_lock);
  CUresult result = try_allocate_locked(pointer, bytes, pool, stream, refused_on);
  lock_release(&pools_lock);
  return result;
}
