/* Stream-ordered allocation. A pool is charged what it has reserved, for that is what others cannot have. */
#include <string.h>

#include "../handlemap/handlemap.h"
#include "driver_calls.h"
#include "fork.h"
#include "holdings.h"

/* Held across the driver's allocation, so that a pool's growth is put down to the call that caused it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct handle_map pools; /* each with what it is charged; the device is -1 for host memory */

static void forget_pools(void) {
  memset(&pools, 0, sizeof pools);
  pthread_mutex_init(&lock, NULL);
}
AFTER_FORK(forget_pools)

static uint64_t attribute(CUmemoryPool pool, CUmemPool_attribute which) {
  cuuint64_t value = 0;
  REAL(cuMemPoolGetAttribute, pool, which, &value);
  return value;
}

static void settle(const struct gpu *gpu, struct handle_entry *pool, uint64_t reserved) {
  account_adjust(gpu, CHARGE_DEVICE, (int64_t)(reserved - pool->bytes));
  pool->bytes = reserved;
}

void refresh_pools(const struct gpu *gpu, bool trim) {
  pthread_mutex_lock(&lock);
  for (struct handle_entry *pool = NULL; (pool = handle_map_next(&pools, pool));) {
    if (pool->device != gpu->device) {
      continue;
    }
    if (trim) {
      REAL(cuMemPoolTrimTo, (CUmemoryPool)pool->key, 0);
    }
    settle(gpu, pool, attribute((CUmemoryPool)pool->key, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT));
  }
  pthread_mutex_unlock(&lock);
}

/* Needs the lock. A pool that we did not see made is some device's default one. */
static struct handle_entry *find_pool(CUmemoryPool pool) {
  if (!pool || handle_map_find(&pools, (uintptr_t)pool)) {
    return handle_map_find(&pools, (uintptr_t)pool);
  }
  int count = 0;
  CUdevice owner = -1;
  REAL(cuCtxGetDevice, &owner); /* the likeliest, and asking of another device may wake it */
  REAL(cuDeviceGetCount, &count);
  CUmemoryPool candidate = NULL;
  for (CUdevice next = 0; REAL(cuDeviceGetDefaultMemPool, &candidate, owner) != CUDA_SUCCESS || candidate != pool;) {
    if ((owner = next < count ? next++ : -1) < 0) {
      break;
    }
  }
  handle_map_put(&pools, (struct handle_entry){.key = (uintptr_t)pool, .device = (int16_t)owner});
  return handle_map_find(&pools, (uintptr_t)pool);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  TRY(REAL(cuMemPoolCreate, pool, properties));
  CUdevice device = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? properties->location.id : -1;
  struct gpu *gpu;
  if (gpu_of(device, &gpu) != CUDA_SUCCESS || !is_capped(gpu)) {
    device = -1;
  }
  pthread_mutex_lock(&lock);
  handle_map_put(&pools, (struct handle_entry){.key = (uintptr_t)*pool, .device = (int16_t)device});
  pthread_mutex_unlock(&lock);
  return CUDA_SUCCESS;
}

/* Allocations that outlive their pool pass to the account's overhead, when it is reconciled. */
CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  struct handle_entry entry;
  const struct gpu *gpu = NULL;
  pthread_mutex_lock(&lock);
  CUresult result = REAL(cuMemPoolDestroy, pool);
  if (result == CUDA_SUCCESS && handle_map_take(&pools, (uintptr_t)pool, &entry) && entry.bytes) {
    account_begin(gpu = known_gpu(entry.device));
    settle(gpu, &entry, 0);
    account_end(gpu);
  }
  pthread_mutex_unlock(&lock);
  if (gpu) {
    account_refresh(gpu, false);
  }
  return result;
}

/* One try. It charges beforehand the least that the pool must grow by, and afterwards the rest. If
 * the rest does not fit, the allocation is undone. *refused says that the cap was the reason. */
static CUresult try_allocation(CUdeviceptr *pointer, size_t bytes, CUmemoryPool handle, CUstream stream,
                               struct gpu **refused) {
  struct handle_entry *pool = find_pool(handle);
  struct gpu *gpu;
  TRY(gpu_of(pool ? pool->device : -1, &gpu));
  if (!is_capped(gpu)) {
    return REAL(cuMemAllocFromPoolAsync, pointer, bytes, handle, stream);
  }
  account_begin(gpu);
  settle(gpu, pool, attribute(handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT));
  uint64_t used = attribute(handle, CU_MEMPOOL_ATTR_USED_MEM_CURRENT),
           spare = pool->bytes > used ? pool->bytes - used : 0;
  uint64_t least = bytes > spare ? bytes - spare : 0;
  CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
  *refused = gpu;
  if (account_try(gpu, CHARGE_DEVICE, least)) {
    pool->bytes += least;
    result = REAL(cuMemAllocFromPoolAsync, pointer, bytes, handle, stream);
    uint64_t reserved = attribute(handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    if (result != CUDA_SUCCESS || reserved <= pool->bytes) {
      settle(gpu, pool, reserved);
      *refused = NULL;
    } else if (account_try(gpu, CHARGE_DEVICE, reserved - pool->bytes)) {
      pool->bytes = reserved;
      *refused = NULL;
    } else {
      REAL(cuMemFreeAsync, *pointer, stream);
      result = CUDA_ERROR_OUT_OF_MEMORY;
    }
  }
  account_end(gpu);
  return result;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
  /* Under capture this makes a graph's node, which is charged when the graph is instantiated. */
  if (!settings()->limits_memory || is_capturing(stream)) {
    return REAL(cuMemAllocFromPoolAsync, pointer, bytes, pool, stream);
  }
  CUstreamCaptureMode mode = relax_capture();
  CUresult result;
  for (int attempt = 0; attempt < 2; attempt++) {
    struct gpu *refused = NULL;
    pthread_mutex_lock(&lock);
    result = try_allocation(pointer, bytes, pool, stream, &refused);
    pthread_mutex_unlock(&lock);
    if (!refused) {
      break;
    }
    REAL(cuStreamSynchronize, stream); /* a pool can return only what has been freed by now */
    account_refresh(refused, true);
  }
  restore_capture(mode);
  return result;
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
  struct gpu *gpu;
  CUcontext context;
  CUmemoryPool pool;
  TRY(current_capped(&gpu, &context));
  if (!settings()->limits_memory || is_capturing(stream) || REAL(cuStreamGetCtx, stream, &context) != CUDA_SUCCESS ||
      REAL(cuDeviceGetMemPool, &pool, device_of(context)) != CUDA_SUCCESS) {
    return REAL(cuMemAllocAsync, pointer, bytes, stream);
  }
  return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream);
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
  return cuMemAllocFromPoolAsync(pointer, bytes, pool, per_thread(stream));
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
  return cuMemAllocAsync(pointer, bytes, per_thread(stream));
}
