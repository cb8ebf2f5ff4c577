/* Counting the memory that contexts themselves take. Those of one GPU are created and destroyed one at a time. */
#ifndef GORUN_CONTEXTS_H
#define GORUN_CONTEXTS_H

#include "allocations.h"
#include "cap.h"

/* A context that the driver is about to create. The caller sets is_primary, and zeroes the rest. */
struct pending_context {
  bool is_primary;                  /* the call retains the device's primary context, which may exist already */
  bool is_new;                      /* it does not exist yet, and so has been counted */
  struct new_allocation allocation; /* its gpu is null if the device has no memory limit */
};

/* These two surround the driver's call that creates a context. The first fails if the limit has no room for it; the
 * second must then not be called. The second returns `result`, and reads *context only if that is CUDA_SUCCESS. */
CUresult contexts_begin_create(struct pending_context *pending, CUdevice device);
CUresult contexts_end_create(struct pending_context *pending, CUresult result, const CUcontext *context);

/* These two surround the driver's call that may destroy a context. gpu is null for a device without limits, and
 * `destroyed` is null if the context still exists. */
void contexts_begin_destroy(const struct gpu *gpu);
void contexts_end_destroy(const struct gpu *gpu, CUcontext destroyed);

/* Counts a context that was created without passing through our hooks. It is too late to refuse it. */
void contexts_adopt(const struct gpu *gpu, CUcontext context);

/* Finds the current context and its GPU. *gpu is null if there is no context, or it has no memory limit. */
static inline CUresult contexts_find_current(const struct gpu **gpu, CUcontext *context) {
  RETURN_IF_ERROR(gpu_find(driver_current_device(), gpu));
  if (!gpu_has_memory_limit(*gpu) || REAL(cuCtxGetCurrent, context) != CUDA_SUCCESS) {
    *gpu = NULL;
    return CUDA_SUCCESS;
  }

  if (!cap_is_refreshing[(*gpu)->device]) {
    contexts_adopt(*gpu, *context);
  }
  return CUDA_SUCCESS;
}

#endif
