/* Destroying a context frees all the memory that it owns and ends its streams. So this file uses memory/,
 * compute/ and swap/. */
#include "compute/captures.h"
#include "compute/preemption.h"
#include "memory/contexts.h"
#include "swap/lifetime.h"

/* One of the driver's functions that release or reset a device's primary context. */
typedef CUresult primary_context_call(CUdevice device);

static void forget_context_locked(CUcontext context) {
  streams_forget_context(context);
  captures_forget_context(context);
  preemption_forget_context(context);
}

/* Both functions below hold the stream list's lock across the driver's call, so that the sampler never queries a
 * context that is being destroyed. */

static CUresult release_primary_context(CUdevice device, primary_context_call *release) {
  if (!release) {
    return CUDA_ERROR_NOT_FOUND;
  }

  const struct gpu *gpu;
  RETURN_IF_ERROR(gpu_find(device, &gpu));
  contexts_begin_destroy(gpu);
  CUcontext context = driver_active_primary_context(device);

  swap_begin_destroy();
  lock_acquire(&streams_lock);
  CUresult result = release(device);
  bool destroyed = result == CUDA_SUCCESS && context && !driver_primary_context_is_active(device);
  if (destroyed) {
    forget_context_locked(context);
  }
  lock_release(&streams_lock);
  swap_end_destroy(destroyed ? context : NULL);

  contexts_end_destroy(gpu, destroyed ? context : NULL);
  return result;
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  const struct gpu *gpu;
  RETURN_IF_ERROR(gpu_find(driver_device_of(context), &gpu));
  contexts_begin_destroy(gpu);

  swap_begin_destroy();
  lock_acquire(&streams_lock);
  CUresult result = REAL(cuCtxDestroy_v2, context);
  bool destroyed = result == CUDA_SUCCESS && context;
  if (destroyed) {
    forget_context_locked(context);
  }
  lock_release(&streams_lock);
  swap_end_destroy(destroyed ? context : NULL);

  contexts_end_destroy(gpu, destroyed ? context : NULL);
  return result;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return release_primary_context(device, real_driver()->cuDevicePrimaryCtxRelease);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return release_primary_context(device, real_driver()->cuDevicePrimaryCtxRelease_v2);
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return release_primary_context(device, real_driver()->cuDevicePrimaryCtxReset);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return release_primary_context(device, real_driver()->cuDevicePrimaryCtxReset_v2);
}
