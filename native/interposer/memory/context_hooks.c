/* The calls that create a context. Those that destroy one are in ../teardown_hooks.c. */
#include "contexts.h"

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  struct pending_context pending = {.is_primary = true};
  RETURN_IF_ERROR(contexts_begin_create(&pending, device));
  CUresult result = REAL(cuDevicePrimaryCtxRetain, context, device);
  return contexts_end_create(&pending, result, context);
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
  struct pending_context pending = {0};
  RETURN_IF_ERROR(contexts_begin_create(&pending, device));
  CUresult result = REAL(cuCtxCreate_v2, context, flags, device);
  return contexts_end_create(&pending, result, context);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *params, int count, unsigned flags, CUdevice device) {
  struct pending_context pending = {0};
  RETURN_IF_ERROR(contexts_begin_create(&pending, device));
  CUresult result = REAL(cuCtxCreate_v3, context, params, count, flags, device);
  return contexts_end_create(&pending, result, context);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *params, unsigned flags, CUdevice device) {
  struct pending_context pending = {0};
  RETURN_IF_ERROR(contexts_begin_create(&pending, device));
  CUresult result = REAL(cuCtxCreate_v4, context, params, flags, device);
  return contexts_end_create(&pending, result, context);
}
