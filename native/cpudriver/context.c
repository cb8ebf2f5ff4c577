#include "context.h"

#include "device.h"

__thread __attribute__((tls_model("initial-exec"))) CUcontext context_of_thread;

/* The contexts below the current one. It is a ring, so a thread that never pops only loses the oldest. */
enum {
  STACK_SIZE = 64
};

static __thread CUcontext stack[STACK_SIZE];
static __thread unsigned stack_depth;

void context_push(CUcontext context) {
  stack[stack_depth++ % STACK_SIZE] = context_of_thread;
  context_of_thread = context;
}

void context_pop(void) {
  context_of_thread = stack_depth ? stack[--stack_depth % STACK_SIZE] : NULL;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  TRY(device_check_initialized());
  if (!context) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  context_push(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  TRY(device_check_initialized());
  if (!context_of_thread) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }

  if (context) {
    *context = context_of_thread;
  }
  context_pop();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  context_of_thread = context;
  return device_check_initialized();
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = context_of_thread;
  return device_check_initialized();
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context) {
  TRY(context_resolve(&context));
  *device = context->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  return cuCtxGetDevice_v2(device, NULL);
}
