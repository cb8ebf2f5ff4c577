/* Small questions to the real driver that several files ask. */
#ifndef GORUN_DRIVER_CALLS_H
#define GORUN_DRIVER_CALLS_H

#include "../hook/hook.h"

/* What a _ptsz function means by a stream. */
static inline CUstream per_thread(CUstream stream) {
  return stream ? stream : CU_STREAM_PER_THREAD;
}

/* Also true if the driver cannot say, since it is then not safe to touch the stream either. */
static inline bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status;
  return REAL(cuStreamIsCapturing, stream, &status) != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Calls between these two cannot spoil a capture that some thread has begun. */
static inline CUstreamCaptureMode relax_capture(void) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  REAL(cuThreadExchangeStreamCaptureMode, &mode);
  return mode;
}

static inline void restore_capture(CUstreamCaptureMode mode) {
  REAL(cuThreadExchangeStreamCaptureMode, &mode);
}

/* Makes a context current, and returns the one that was. */
static inline CUcontext switch_context(CUcontext context) {
  CUcontext previous = NULL;
  REAL(cuCtxGetCurrent, &previous);
  if (previous != context) {
    REAL(cuCtxSetCurrent, context);
  }
  return previous;
}

/* The context's device, or -1. */
static inline CUdevice device_of(CUcontext context) {
  CUdevice device;
  CUcontext previous = switch_context(context);
  if (REAL(cuCtxGetDevice, &device) != CUDA_SUCCESS) {
    device = -1;
  }
  switch_context(previous);
  return device;
}

#endif
