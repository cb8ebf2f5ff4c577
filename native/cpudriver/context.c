#include "context.h"

#include "device.h"

__thread __attribute__((tls_model("initial-exec"))) CUcontext context_of_thread;

CUresult cuCtxSetCurrent(CUcontext context) {
  context_of_thread = context;
  return device_check_initialized();
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = context_of_thread;
  return device_check_initialized();
}

CUresult cuCtxGetDevice(CUdevice *device) {
  CUcontext context;
  TRY(context_current(&context));

  *device = context->device;
  return CUDA_SUCCESS;
}
