/* Stream-ordered allocation. A pool takes the device's capacity in chunks and keeps it after a free,
 * as on a GPU; each allocation's host memory is its own. */
#include "../handlemap/handlemap.h"
#include "driver.h"

enum {
  CHUNK = 32 << 20,
  ALIGNMENT = 512
};

/* Pools are never freed, for a destroyed one lives on while it has allocations. */
struct CUmemPoolHandle_st {
  CUdevice device;
  bool on_host;
  uint64_t reserved, used, threshold;
  CUmemoryPool next;
};

static _Atomic(CUmemoryPool) pools;
static CUmemoryPool default_pools[MAX_DEVICES];
static struct handle_map allocations;

/* These two need driver_lock. */
static CUmemoryPool new_pool(CUdevice device, bool on_host) {
  CUmemoryPool pool = malloc(sizeof *pool);
  if (pool) {
    *pool = (struct CUmemPoolHandle_st){.device = device, .on_host = on_host, .next = pools};
    pools = pool;
  }
  return pool;
}

static void trim(CUmemoryPool pool, uint64_t keep) {
  if (keep >= pool->reserved) {
    return;
  }
  keep = round_up(keep > pool->used ? keep : pool->used, CHUNK);
  if (!pool->on_host) {
    return_capacity(pool->device, pool->reserved - keep);
  }
  pool->reserved = keep;
}

void release_pools(void) {
  if (!pools) {
    return;
  }
  pthread_mutex_lock(&driver_lock);
  for (CUmemoryPool pool = pools; pool; pool = pool->next) {
    trim(pool, pool->threshold);
  }
  pthread_mutex_unlock(&driver_lock);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
  TRY(check_device(device));
  pthread_mutex_lock(&driver_lock);
  if (!default_pools[device]) {
    default_pools[device] = new_pool(device, false);
  }
  *pool = default_pools[device];
  pthread_mutex_unlock(&driver_lock);
  return *pool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) {
  return cuDeviceGetDefaultMemPool(pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  bool on_host = properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE;
  TRY(check_device(on_host ? 0 : properties->location.id));
  pthread_mutex_lock(&driver_lock);
  *pool = new_pool(properties->location.id, on_host);
  pthread_mutex_unlock(&driver_lock);
  return *pool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
  pthread_mutex_lock(&driver_lock);
  trim(pool, keep);
  pthread_mutex_unlock(&driver_lock);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(uint64_t){0});
  return cuMemPoolTrimTo(pool, 0);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  pthread_mutex_lock(&driver_lock);
  pool->threshold = *(uint64_t *)value;
  pthread_mutex_unlock(&driver_lock);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  CUresult result = CUDA_SUCCESS;
  pthread_mutex_lock(&driver_lock);
  switch (attribute) {
  case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
    *(uint64_t *)value = pool->threshold;
    break;
  case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
    *(uint64_t *)value = pool->reserved;
    break;
  case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
    *(uint64_t *)value = pool->used;
    break;
  default:
    result = CUDA_ERROR_NOT_SUPPORTED;
  }
  pthread_mutex_unlock(&driver_lock);
  return result;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
  TRY(resolve_stream(&stream));
  if (!pointer || !pool || !bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (bytes > SIZE_MAX / 2) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  bytes = round_up(bytes, ALIGNMENT);
  if (stream->capture) {
    return capture_memory_node(stream, CU_GRAPH_NODE_TYPE_MEM_ALLOC, pointer, bytes);
  }
  pthread_mutex_lock(&driver_lock);
  uint64_t needed = round_up(pool->used + bytes, CHUNK), growth = needed > pool->reserved ? needed - pool->reserved : 0;
  CUresult result = pool->on_host ? CUDA_SUCCESS : take_capacity(pool->device, growth);
  if (result == CUDA_SUCCESS) {
    pool->reserved += growth;
    void *memory = aligned_alloc(ALIGNMENT, bytes);
    if (memory && handle_map_put(&allocations, (struct handle_entry){(uintptr_t)memory, bytes, pool, 0, 0, 0})) {
      pool->used += bytes;
      *pointer = (uintptr_t)memory;
    } else {
      free(memory);
      result = CUDA_ERROR_OUT_OF_MEMORY;
    }
  }
  pthread_mutex_unlock(&driver_lock);
  return result;
}
PER_THREAD_TWIN(cuMemAllocFromPoolAsync, (CUdeviceptr * pointer, size_t bytes, CUmemoryPool pool, CUstream stream),
                (pointer, bytes, pool, stream))

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
  CUcontext context;
  CUmemoryPool pool;
  TRY(cuStreamGetCtx(stream, &context));
  TRY(cuDeviceGetMemPool(&pool, context->device));
  return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream);
}
PER_THREAD_TWIN(cuMemAllocAsync, (CUdeviceptr * pointer, size_t bytes, CUstream stream), (pointer, bytes, stream))

static bool return_to_pool(CUdeviceptr pointer) {
  struct handle_entry entry;
  pthread_mutex_lock(&driver_lock);
  bool known = handle_map_take(&allocations, pointer, &entry);
  if (known) {
    ((CUmemoryPool)entry.owner)->used -= entry.bytes;
  }
  pthread_mutex_unlock(&driver_lock);
  return known;
}

bool free_pooled(CUdeviceptr pointer) {
  if (!return_to_pool(pointer)) {
    return false;
  }
  free((void *)(uintptr_t)pointer);
  return true;
}

KERNEL(free_memory, void *memory;) {
  free(a.memory);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  static const struct host_kernel kernel = HOST_KERNEL(free_memory);
  TRY(resolve_stream(&stream));
  if (stream->capture) {
    return capture_memory_node(stream, CU_GRAPH_NODE_TYPE_MEM_FREE, &pointer, 0);
  }
  if (!return_to_pool(pointer)) {
    return cuMemFree_v2(pointer);
  }
  return submit(stream, &kernel, 1, &(struct free_memory_args){(void *)(uintptr_t)pointer});
}
PER_THREAD_TWIN(cuMemFreeAsync, (CUdeviceptr pointer, CUstream stream), (pointer, stream))
