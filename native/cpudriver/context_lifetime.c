/* Creating and destroying contexts, primary ones included. */
#include "allocation.h"
#include "capacity.h"
#include "context.h"
#include "device.h"
#include "lock.h"
#include "pinned.h"
#include "machine.h"
#include "stream.h"

/* A context on a GPU takes device memory, which interposers must count. So it does here. */
enum {
  CONTEXT_BYTES = 8 << 20
};

static struct CUctx_st primary_contexts[MACHINE_MAX_DEVICES];

/* Keeps created contexts reachable, so that leak checkers do not report them. The driver lock guards it. */
static CUcontext created_contexts;

/* Takes the context's memory, unless it is active already. Needs the driver lock. */
static CUresult activate(CUcontext context, CUdevice device) {
  if (context->active) {
    return CUDA_SUCCESS;
  }

  TRY(capacity_take(device, CONTEXT_BYTES));
  context->device = device;
  context->active = true;
  return CUDA_SUCCESS;
}

/* Waits for the context's work, and then frees its allocations and its own memory. */
static void deactivate(CUcontext context) {
  stream_wait_all(context);

  driver_lock();
  if (context->active) {
    allocation_free_all(context);
    pinned_release_all(context);
    capacity_return(context->device, CONTEXT_BYTES);
    context->active = false;
  }
  driver_unlock();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  TRY(device_check(device));
  CUcontext primary = &primary_contexts[device];

  driver_lock();
  CUresult result = activate(primary, device);
  if (result == CUDA_SUCCESS) {
    primary->retain_count++;
  }
  driver_unlock();

  *context = primary;
  return result;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  TRY(device_check(device));
  CUcontext primary = &primary_contexts[device];

  driver_lock();
  int previous_count = primary->retain_count;
  if (previous_count > 0) {
    primary->retain_count--;
  }
  driver_unlock();

  if (previous_count == 0) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  if (previous_count == 1) {
    deactivate(primary);
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  TRY(device_check(device));
  deactivate(&primary_contexts[device]);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  TRY(device_check(device));
  *flags = 0;
  *active = primary_contexts[device].active;
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
  TRY(device_check(device));

  CUcontext created = calloc(1, sizeof *created);
  if (!created) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  driver_lock();
  created->next = created_contexts;
  created_contexts = created;
  CUresult result = activate(created, device);
  driver_unlock();
  TRY(result);

  context_push(created);
  *context = created;
  return CUDA_SUCCESS;
}

/* The later forms' parameters partition hardware that a CPU lacks, so they are ignored. */
CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *params, int count, unsigned flags, CUdevice device) {
  return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *params, unsigned flags, CUdevice device) {
  return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  if (!context || !context->active) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }

  deactivate(context);
  if (context_of_thread == context) {
    context_pop();
  }
  return CUDA_SUCCESS;
}
