/* Stream-ordered allocation: cuMemAllocAsync and memory pools. */
#include "../core/clock.h"
#include "../swap/swap.h"
#include "contexts.h"
#include "pools.h"

/* An allocation is tried once more after the cap has made room. */
#define MAX_ATTEMPTS 2

#define FREES_TIMEOUT (2 * SECONDS)
#define FREES_POLL_INTERVAL (100 * MICROSECONDS)

/* Waits for the stream's frees to run, since a pool can return memory only then. It gives up in time, because the
 * stream may be in a collective whose other half this thread has yet to launch. */
static void wait_for_frees(CUstream stream) {
  int64_t deadline = now_ns() + FREES_TIMEOUT;
  while (REAL(cuStreamQuery, stream) == CUDA_ERROR_NOT_READY) {
    if (now_ns() > deadline) {
      return;
    }
    sleep_ns(FREES_POLL_INTERVAL);
  }
  REAL(cuStreamSynchronize, stream); /* only this lets the pool see them as done */
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  RETURN_IF_ERROR(REAL(cuMemPoolCreate, pool, properties));

  const struct gpu *gpu;
  CUdevice device = driver_device_at(properties->location);
  bool is_counted = gpu_find(device, &gpu) == CUDA_SUCCESS && gpu_has_memory_limit(gpu);
  pools_add(*pool, is_counted ? device : NO_DEVICE);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  const struct gpu *freed_on;
  CUresult result = pools_destroy(pool, &freed_on);
  if (freed_on) {
    cap_refresh(freed_on); /* allocations that outlive their pool are now counted through NVML's figure */
  }
  return result;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
  /* Under capture this only adds a node to a graph, which is counted when the graph is instantiated. */
  if (!config_get()->has_memory_limit || driver_is_capturing(stream)) {
    return SWAPPABLE(cuMemAllocFromPoolAsync, pointer, bytes, pool, stream);
  }

  CUstreamCaptureMode mode = driver_relax_capture_mode();
  CUresult result;
  for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const struct gpu *refused_on;
    result = pools_try_allocate(pointer, bytes, pool, stream, &refused_on);
    if (!refused_on) {
      break;
    }

    /* After the last attempt, this undoes the pool's growth. */
    wait_for_frees(stream);
    cap_make_room(refused_on);
    if (attempt == MAX_ATTEMPTS - 1) {
      cap_record_refusal(refused_on, bytes);
    }
  }
  driver_restore_capture_mode(mode);
  return result;
}

/* Finds the pool from which cuMemAllocAsync allocates on this stream. */
static bool find_pool_of_stream(CUstream stream, CUmemoryPool *pool) {
  CUcontext context = driver_context_of_stream(stream);
  return context && REAL(cuDeviceGetMemPool, pool, driver_device_of(context)) == CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
  /* Called only so that the current context is counted, if it is not yet. */
  const struct gpu *gpu;
  CUcontext context;
  RETURN_IF_ERROR(contexts_find_current(&gpu, &context));

  CUmemoryPool pool;
  if (!config_get()->has_memory_limit || driver_is_capturing(stream) || !find_pool_of_stream(stream, &pool)) {
    return SWAPPABLE(cuMemAllocAsync, pointer, bytes, stream);
  }
  return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream);
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
  return cuMemAllocFromPoolAsync(pointer, bytes, pool, driver_per_thread_stream(stream));
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
  return cuMemAllocAsync(pointer, bytes, driver_per_thread_stream(stream));
}
