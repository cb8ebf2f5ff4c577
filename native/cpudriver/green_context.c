/* Green contexts. A CPU has no multiprocessors to set aside, so one is only another name for the primary context. What
 * an interposer must get right is its streams, whose context only cuStreamGetCtx_v2 gives. */
#include "device.h"
#include "machine.h"
#include "stream.h"

struct CUgreenCtx_st {
  CUcontext primary; /* retained */
};

/* Every description is of a whole device, so one will do for all. */
static struct CUdevResourceDesc_st {
  char unused;
} whole_device;

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type) {
  TRY(device_check(device));
  if (!resource || type != CU_DEV_RESOURCE_TYPE_SM) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  *resource = (CUdevResource){.type = type, .sm.smCount = MACHINE_MULTIPROCESSORS};
  return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *description, CUdevResource *resources, unsigned count) {
  if (!description || !resources || !count) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  *description = &whole_device;
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *green, CUdevResourceDesc description, CUdevice device, unsigned flags) {
  if (!green || description != &whole_device || flags != CU_GREEN_CTX_DEFAULT_STREAM) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  CUcontext primary;
  TRY(cuDevicePrimaryCtxRetain(&primary, device));

  *green = malloc(sizeof **green);
  if (!*green) {
    cuDevicePrimaryCtxRelease_v2(device);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  (*green)->primary = primary;
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  if (!green) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }

  CUdevice device = green->primary->device;
  free(green);
  return cuDevicePrimaryCtxRelease_v2(device);
}

CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green) {
  if (!context || !green) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  *context = green->primary;
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream *stream, CUgreenCtx green, unsigned flags, int priority) {
  if (!stream || !green || flags != CU_STREAM_NON_BLOCKING) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  *stream = stream_create(green->primary, false);
  if (!*stream) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  (*stream)->green_context = green;
  return CUDA_SUCCESS;
}
