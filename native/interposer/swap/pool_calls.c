#include "pool_calls.h"

#include "allocations.h"
#include "devices.h"
#include "fixed.h"
#include "lifetime.h"
#include "policy/chunking.h"
#include "pool_cache.h"
#include "room.h"

/* Returns the device in use whose default pool this is, or NO_DEVICE. */
static CUdevice device_of_default_pool(CUmemoryPool pool) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    const struct swap_device *found = swap_device_get(device);
    CUmemoryPool default_pool = NULL;
    if (found && found->has_virtual_memory && REAL(cuDeviceGetDefaultMemPool, &default_pool, device) == CUDA_SUCCESS &&
        default_pool == pool) {
      return device;
    }
  }
  return NO_DEVICE;
}

static CUdevice device_of_stream(CUstream stream) {
  CUcontext context = driver_context_of_stream(stream);
  return context ? driver_device_of(context) : NO_DEVICE;
}

/* Under capture an allocation only adds a node to a graph, whose memory the driver takes at the launch. */
CUresult swap_cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
  if (!pointer || driver_is_capturing(stream)) {
    return REAL(cuMemAllocFromPoolAsync, pointer, bytes, pool, stream);
  }

  CUdevice device = allocation_can_move(bytes) ? device_of_default_pool(pool) : NO_DEVICE;
  if (device != NO_DEVICE) {
    CUstreamCaptureMode mode = driver_relax_capture_mode();
    CUresult result = pool_cache_allocate(device, bytes, stream, pointer);
    driver_restore_capture_mode(mode);
    return result;
  }

  device = device_of_stream(stream);
  RETURN_IF_ERROR(WITH_ROOM(device, 0, REAL(cuMemAllocFromPoolAsync, pointer, bytes, pool, stream)));
  fixed_add(*pointer, device, bytes, NULL);
  return CUDA_SUCCESS;
}

CUresult swap_cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
  CUcontext context;
  swap_current_device(&context);

  CUmemoryPool pool;
  if (driver_is_capturing(stream) || REAL(cuDeviceGetMemPool, &pool, device_of_stream(stream)) != CUDA_SUCCESS) {
    return REAL(cuMemAllocAsync, pointer, bytes, stream);
  }
  return swap_cuMemAllocFromPoolAsync(pointer, bytes, pool, stream);
}

CUresult swap_cuMemPoolTrimTo(CUmemoryPool pool, size_t keep_bytes) {
  CUdevice device = device_of_default_pool(pool);
  if (device != NO_DEVICE) {
    CUstreamCaptureMode mode = driver_relax_capture_mode();
    pool_cache_trim(device, keep_bytes);
    driver_restore_capture_mode(mode);
    keep_bytes = subtract_or_zero(keep_bytes, pool_cache_figures(device).reserved_bytes);
  }
  return REAL(cuMemPoolTrimTo, pool, keep_bytes);
}

CUresult swap_cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  RETURN_IF_ERROR(REAL(cuMemPoolGetAttribute, pool, attribute, value));
  CUdevice device = device_of_default_pool(pool);
  if (device == NO_DEVICE) {
    return CUDA_SUCCESS;
  }

  struct pool_figures figures = pool_cache_figures(device);
  cuuint64_t *bytes = value;
  switch (attribute) {
  case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
    *bytes += figures.reserved_bytes;
    break;
  case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
    *bytes += figures.reserved_high;
    break;
  case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
    *bytes += figures.used_bytes;
    break;
  case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
    *bytes += figures.used_high;
    break;
  default:
    break;
  }
  return CUDA_SUCCESS;
}

CUresult swap_cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  RETURN_IF_ERROR(REAL(cuMemPoolSetAttribute, pool, attribute, value));

  CUdevice device = device_of_default_pool(pool);
  if (device != NO_DEVICE) {
    pool_cache_reset_high(device, attribute);
  }
  return CUDA_SUCCESS;
}

static CUresult allow_peers(CUdevice device, const CUmemAccessDesc *access, size_t count) {
  for (size_t i = 0; i < count; i++) {
    CUdevice peer = driver_device_at(access[i].location);
    if (peer >= 0 && peer < MAX_GPUS && access[i].flags != 0) {
      swap_allocations_allow_peer(device, peer);
    }
  }
  return CUDA_SUCCESS;
}

CUresult swap_cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *access, size_t count) {
  RETURN_IF_ERROR(REAL(cuMemPoolSetAccess, pool, access, count));

  CUdevice device = device_of_default_pool(pool);
  return device != NO_DEVICE ? WHILE_RESIDENT(allow_peers(device, access, count)) : CUDA_SUCCESS;
}
