/* The calls that create a context. Those that destroy one are in ../teardown_hooks.c. */
#include "../swap/swap.h"
#include "contexts.h"

/* Swap comes first, since the cap then looks for the process in NVML, which needs a little room. */
static CUresult end_create(struct pending_context *pending, CUresult result, const CUcontext *context,
                           CUdevice device) {
  return contexts_end_create(pending, swap_note_context(result, context, device), context);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  struct pending_context pending = {.is_primary = true};
  RETURN_IF_ERROR(contexts_begin_create(&pending, device));
  CUresult result = WITH_ROOM(device, 0, REAL(cuDevicePrimaryCtxRetain, context, device));
  return end_create(&pending, result, context, device);
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
  struct pending_context pending = {0};
  RETURN_IF_ERROR(contexts_begin_create(&pending, device));
  CUresult result = WITH_ROOM(device, 0, REAL(cuCtxCreate_v2, context, flags, device));
  return end_create(&pending, result, context, device);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *params, int count, unsigned flags, CUdevice device) {
  struct pending_context pending = {0};
  RETURN_IF_ERROR(contexts_begin_create(&pending, device));
  CUresult result = WITH_ROOM(device, 0, REAL(cuCtxCreate_v3, context, params, count, flags, device));
  return end_create(&pending, result, context, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *params, unsigned flags, CUdevice device) {
  struct pending_context pending = {0};
  RETURN_IF_ERROR(contexts_begin_create(&pending, device));
  CUresult result = WITH_ROOM(device, 0, REAL(cuCtxCreate_v4, context, params, flags, device));
  return end_create(&pending, result, context, device);
}
