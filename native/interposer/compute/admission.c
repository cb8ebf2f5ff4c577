#include "admission.h"

#include "../core/changes.h"
#include "../core/clock.h"
#include "captures.h"
#include "markers.h"
#include "outsiders.h"
#include "sampler.h"
#include "throttle.h"

__thread struct tracked_stream *admission_cache[ADMISSION_CACHE_SIZE] __attribute__((tls_model("initial-exec")));

/* Registers this process on a device. *tenant is null if its work need not be tracked. */
static CUresult join(CUdevice device, struct tenant **tenant) {
  const struct gpu *gpu;
  RETURN_IF_ERROR(gpu_find(device, &gpu));
  if (device == NO_DEVICE) {
    return CUDA_SUCCESS;
  }

  lock_acquire(&streams_lock);
  struct tenant *joined = tenant_join(device, gpu, now_ns());
  bool is_needed = changes_want_scheduling() || (joined && joined->shares_device);
  bool is_running = joined && is_needed && sampler_start();
  lock_release(&streams_lock);

  if (is_running) {
    outsiders_watch(joined);
    *tenant = joined;
    return CUDA_SUCCESS;
  }

  /* A limit that cannot be enforced is an error. A job that asked for nothing runs on, unscheduled. */
  if (changes_want_scheduling()) {
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
  tenant_is_scheduled = false;
  return CUDA_SUCCESS;
}

/* Finds the stream's record, or makes one. A stream that the driver does not know gets neither a record nor an error,
 * so that the driver gives its own. */
static struct admission find_stream(CUstream handle) {
  CUcontext context = driver_context_of_stream(handle);
  if (!context) {
    return (struct admission){0};
  }

  struct tracked_stream *stream = streams_find(handle, context);
  if (stream) {
    return (struct admission){.stream = stream};
  }

  struct tenant *tenant = NULL;
  CUresult result = join(driver_device_of(context), &tenant);
  if (!tenant) {
    return (struct admission){.error = result};
  }

  stream = streams_add(handle, context, tenant);
  return (struct admission){.stream = stream, .error = stream ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY};
}

struct admission admission_begin_slowly(CUstream handle, struct work work) {
  /* Only a program that links to the wrappers gets here with the scheduler disabled. */
  if (config_get()->scheduler_is_disabled) {
    tenant_is_scheduled = false;
    return (struct admission){0};
  }

  /* A launch under capture runs nothing. */
  if (driver_is_capturing(handle)) {
    return (struct admission){0};
  }

  struct tracked_stream **cached = admission_cache_entry(handle);
  struct admission admission = {.stream = *cached};
  if (!admission_cache_matches(*cached, handle)) {
    admission = find_stream(handle);
    *cached = admission.stream;
  }

  if (admission.stream) {
    throttle_admit(admission.stream, handle, work);
  }
  return admission;
}

/* The fast path is closed: the launch is a single one, a capture is in progress, or the turn is over. In each case the
 * batch ends here, and the sampler, which may have gone to sleep during a slow call, must look at it. */
void admission_end_slowly(struct tracked_stream *stream, CUstream handle) {
  CUstreamCaptureMode mode = driver_relax_capture_mode();
  markers_close(stream, handle);
  driver_restore_capture_mode(mode);
  sampler_watch(stream);
}
