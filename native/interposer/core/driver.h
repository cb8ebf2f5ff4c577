/* Small calls to the real driver that several files need. */
#ifndef GORUN_INTERPOSER_DRIVER_H
#define GORUN_INTERPOSER_DRIVER_H

#include "../../hook/hook.h"

#define NO_DEVICE ((CUdevice) - 1)

/* Returns from the enclosing function with the call's result, unless that is CUDA_SUCCESS. */
#define RETURN_IF_ERROR(call)        \
  do {                               \
    CUresult call_result = (call);   \
    if (call_result != CUDA_SUCCESS) \
      return call_result;            \
  } while (0)

/* Reports whether the handle is null, CU_STREAM_LEGACY or CU_STREAM_PER_THREAD, which name a different stream in
 * each context. */
static inline bool driver_is_default_stream(CUstream stream) {
  return stream <= CU_STREAM_PER_THREAD;
}

/* Returns the stream that a _ptsz function means by this handle. */
static inline CUstream driver_per_thread_stream(CUstream stream) {
  return stream ? stream : CU_STREAM_PER_THREAD;
}

/* Reports whether the stream is being captured. It is also true if the driver cannot say, because it is then not
 * safe to use the stream either. */
static inline bool driver_is_capturing(CUstream stream) {
  CUstreamCaptureStatus status;
  if (REAL(cuStreamIsCapturing, stream, &status) != CUDA_SUCCESS) {
    return true;
  }
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Keeps this thread's calls from invalidating a capture that any thread has begun. Returns the mode to restore. */
static inline CUstreamCaptureMode driver_relax_capture_mode(void) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  REAL(cuThreadExchangeStreamCaptureMode, &mode);
  return mode;
}

static inline void driver_restore_capture_mode(CUstreamCaptureMode mode) {
  REAL(cuThreadExchangeStreamCaptureMode, &mode);
}

/* Makes a context current, and returns the one that was. */
static inline CUcontext driver_switch_context(CUcontext context) {
  CUcontext previous = NULL;
  REAL(cuCtxGetCurrent, &previous);
  if (previous != context) {
    REAL(cuCtxSetCurrent, context);
  }
  return previous;
}

/* Returns the context that a stream's work runs in, or null if the driver does not know the stream. */
static inline CUcontext driver_context_of_stream(CUstream stream) {
  CUcontext context = NULL;
  if (driver_is_default_stream(stream)) {
    REAL(cuCtxGetCurrent, &context);
    return context;
  }

  /* CUDA 12 refuses the first form for a green context's stream. The second gives the device's primary context. */
  CUresult result = REAL(cuStreamGetCtx, stream, &context);
  if (result == CUDA_ERROR_NOT_SUPPORTED) {
    CUgreenCtx green_context;
    result = REAL(cuStreamGetCtx_v2, stream, &context, &green_context);
  }
  if (result == CUDA_ERROR_NOT_FOUND) {
    result = REAL(cuCtxGetCurrent, &context); /* CUDA 12.4 has green contexts, but not the second form */
  }
  return result == CUDA_SUCCESS ? context : NULL;
}

/* Returns the current context's device, or NO_DEVICE. */
static inline CUdevice driver_current_device(void) {
  CUdevice device;
  return REAL(cuCtxGetDevice, &device) == CUDA_SUCCESS ? device : NO_DEVICE;
}

/* Returns the context's device, or NO_DEVICE. */
static inline CUdevice driver_device_of(CUcontext context) {
  CUcontext previous = driver_switch_context(context);
  CUdevice device = driver_current_device();
  driver_switch_context(previous);
  return device;
}

/* Returns the device at a memory location, or NO_DEVICE for host memory. */
static inline CUdevice driver_device_at(CUmemLocation location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : NO_DEVICE;
}

static inline bool driver_primary_context_is_active(CUdevice device) {
  unsigned flags;
  int active = 0;
  return REAL(cuDevicePrimaryCtxGetState, device, &flags, &active) == CUDA_SUCCESS && active;
}

/* Returns the device's primary context, or null if it is not active. */
static inline CUcontext driver_active_primary_context(CUdevice device) {
  CUcontext context;
  if (!driver_primary_context_is_active(device) || REAL(cuDevicePrimaryCtxRetain, &context, device) != CUDA_SUCCESS) {
    return NULL;
  }

  REAL(cuDevicePrimaryCtxRelease_v2, device); /* only the handle was needed */
  return context;
}

#endif
