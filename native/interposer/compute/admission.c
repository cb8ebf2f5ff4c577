#include "admission.h"

#include "markers.h"
#include "sampler.h"
#include "throttle.h"

__thread struct tracked_stream *admission_cache[ADMISSION_CACHE_SIZE] __attribute__((tls_model("initial-exec")));

static struct admission begin_tracking(CUstream handle, CUcontext context) {
  const struct gpu *gpu;
  CUresult result = gpu_find(driver_device_of(context), &gpu);
  if (result != CUDA_SUCCESS) {
    return (struct admission){.error = result};
  }

  if (!sampler_start()) {
    return (struct admission){.error = CUDA_ERROR_OPERATING_SYSTEM};
  }

  struct tracked_stream *stream = streams_add(handle, context, gpu);
  if (!stream) {
    return (struct admission){.error = CUDA_ERROR_OUT_OF_MEMORY};
  }
  return (struct admission){.stream = stream};
}

/* Finds the stream's record, or makes one. A stream that the driver does not know gets neither a record nor an error,
 * so that the driver gives its own. */
static struct admission find_stream(CUstream handle) {
  CUcontext context = NULL;
  if (driver_is_default_stream(handle)) {
    REAL(cuCtxGetCurrent, &context);
  }

  struct tracked_stream *stream = streams_find(handle, context);
  if (stream) {
    return (struct admission){.stream = stream};
  }

  if (!driver_is_default_stream(handle) && REAL(cuStreamGetCtx, handle, &context) != CUDA_SUCCESS) {
    context = NULL;
  }
  return context ? begin_tracking(handle, context) : (struct admission){0};
}

struct admission admission_begin_slowly(CUstream handle) {
  /* A launch under capture runs nothing. */
  if (!config_get()->has_compute_limit || driver_is_capturing(handle)) {
    return (struct admission){0};
  }

  struct tracked_stream **cached = admission_cache_entry(handle);
  struct admission admission = {.stream = *cached};
  if (!admission_cache_matches(*cached, handle)) {
    admission = find_stream(handle);
    *cached = admission.stream;
  }

  if (admission.stream) {
    throttle_admit(admission.stream, handle);
  }
  return admission;
}

/* The fast path is closed: either a capture is in progress, or the driver's call took so long that the sampler may
 * have stopped watching the stream. */
void admission_end_slowly(struct tracked_stream *stream, CUstream handle) {
  if (streams_active_captures != 0) {
    markers_record(stream, handle);
  }
  sampler_watch(stream);
}
