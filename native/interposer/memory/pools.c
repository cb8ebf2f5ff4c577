#include "pools.h"

#include "../../handlemap/handlemap.h"
#include "../core/fork.h"
#include "../core/lock.h"
#include "../swap/swap.h"
#include "policy/sizes.h"

/* The counted pools of one GPU. An entry's bytes are what the pool counts for. The lock is held across the driver's
 * allocation, so that a pool's growth is attributed to the call that caused it. */
static struct handle_map pools[MAX_GPUS];
static struct lock pools_locks[MAX_GPUS] = LOCKS_INITIALIZER(MAX_GPUS, LOCK_POOLS);

/* Every known pool. An entry's device is NO_DEVICE if it is not counted. */
static struct handle_map devices;
static struct lock devices_lock = LOCK_INITIALIZER(LOCK_POOL_DEVICES);

static void forget_pools(void) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    pools[device] = (struct handle_map){0};
    lock_reset(&pools_locks[device]);
  }
  devices = (struct handle_map){0};
  lock_reset(&devices_lock);
}
AFTER_FORK(forget_pools)

static uint64_t read_attribute(const struct handle_entry *pool, CUmemPool_attribute attribute) {
  cuuint64_t value = 0;
  SWAPPABLE(cuMemPoolGetAttribute, (CUmemoryPool)pool->key, attribute, &value);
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
  struct handle_map *counted = &pools[gpu->device];

  lock_acquire(&pools_locks[gpu->device]);
  for (struct handle_entry *pool = handle_map_next(counted, NULL); pool; pool = handle_map_next(counted, pool)) {
    if (trim) {
      SWAPPABLE(cuMemPoolTrimTo, (CUmemoryPool)pool->key, 0);
    }
    set_counted_bytes(gpu, pool, reserved_bytes(pool));
  }
  lock_release(&pools_locks[gpu->device]);
}

void pools_add(CUmemoryPool pool, CUdevice device) {
  lock_acquire(&devices_lock);
  handle_map_put(&devices, (struct handle_entry){.key = (uintptr_t)pool, .device = (int16_t)device});
  lock_release(&devices_lock);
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

/* Returns the pool's device, or NO_DEVICE. A pool that we did not see created is some device's default pool. */
static CUdevice device_of_pool(CUmemoryPool pool) {
  lock_acquire(&devices_lock);
  const struct handle_entry *entry = handle_map_find(&devices, (uintptr_t)pool);
  CUdevice device = entry ? entry->device : NO_DEVICE;
  lock_release(&devices_lock);
  if (entry || !pool) {
    return device;
  }

  device = device_of_default_pool(pool);
  pools_add(pool, device);
  return device;
}

/* Returns the pool's entry, or null if the host is out of memory. */
static struct handle_entry *find_or_add_locked(const struct gpu *gpu, CUmemoryPool pool) {
  struct handle_map *counted = &pools[gpu->device];
  if (!handle_map_find(counted, (uintptr_t)pool)) {
    handle_map_put(counted, (struct handle_entry){.key = (uintptr_t)pool});
  }
  return handle_map_find(counted, (uintptr_t)pool);
}

CUresult pools_destroy(CUmemoryPool pool, const struct gpu **freed_on) {
  *freed_on = NULL;
  const struct gpu *gpu;
  RETURN_IF_ERROR(gpu_find(device_of_pool(pool), &gpu));
  if (!gpu_has_memory_limit(gpu)) {
    return REAL(cuMemPoolDestroy, pool);
  }

  lock_acquire(&pools_locks[gpu->device]);
  CUresult result = REAL(cuMemPoolDestroy, pool);
  struct handle_entry entry;
  if (result == CUDA_SUCCESS && handle_map_take(&pools[gpu->device], (uintptr_t)pool, &entry) && entry.bytes != 0) {
    account_begin_change(gpu);
    set_counted_bytes(gpu, &entry, 0);
    account_end_change(gpu);
    *freed_on = gpu;
  }
  lock_release(&pools_locks[gpu->device]);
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

  *result = SWAPPABLE(cuMemAllocFromPoolAsync, pointer, bytes, (CUmemoryPool)pool->key, stream);
  uint64_t reserved = reserved_bytes(pool);
  if (*result != CUDA_SUCCESS || reserved <= pool->bytes) {
    set_counted_bytes(gpu, pool, reserved);
    return true;
  }

  if (!try_to_grow(gpu, pool, reserved - pool->bytes)) {
    SWAPPABLE(cuMemFreeAsync, *pointer, stream);
    return false;
  }
  return true;
}

CUresult pools_try_allocate(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream,
                            const struct gpu **refused_on) {
  *refused_on = NULL;
  const struct gpu *gpu;
  RETURN_IF_ERROR(gpu_find(device_of_pool(pool), &gpu));
  if (!gpu_has_memory_limit(gpu)) {
    return SWAPPABLE(cuMemAllocFromPoolAsync, pointer, bytes, pool, stream);
  }

  lock_acquire(&pools_locks[gpu->device]);
  account_begin_change(gpu);

  CUresult result;
  struct handle_entry *entry = find_or_add_locked(gpu, pool);
  if (!entry || !allocate_within_limit(gpu, entry, pointer, bytes, stream, &result)) {
    *refused_on = gpu;
    result = CUDA_ERROR_OUT_OF_MEMORY;
  }

  account_end_change(gpu);
  lock_release(&pools_locks[gpu->device]);
  return result;
}
