/* The table of every function that the library wraps, and of when it does. If no limit needs a function, a lookup
 * returns the driver's own pointer, and the library adds nothing to that call.
 *
 * The wrappers are in the *_hooks.c files of memory/ and compute/, under the driver's names. */
#include "../../hook/hook.h"
#include "../status/status.h"
#include "config.h"
#include "driver.h"
#include "job.h"

/* A malformed limit counts as a cap, so that memory calls and NVML's reports fail rather than go unlimited. */
static bool under_memory_limit(void) {
  return config_get()->has_memory_limit || config_get()->is_malformed;
}

/* Any job may have to give way to one that arrives later, whatever its own limits. */
static bool may_be_scheduled(void) {
  return !config_get()->scheduler_is_disabled;
}

static bool tracks_contexts(void) {
  return under_memory_limit() || may_be_scheduled();
}

/* If the limits cannot be enforced, CUDA fails here, before the program has begun its work. */
CUresult cuInit(unsigned flags) {
  if (config_get()->is_malformed) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (config_has_any_limit() && !job_join()) {
    return CUDA_ERROR_OPERATING_SYSTEM;
  }

  /* Without a limit there is nothing to enforce, but a priority is still passed on to the job's other processes. */
  if (!config_has_any_limit() && config_wants_scheduling()) {
    job_share_settings();
  }

  RETURN_IF_ERROR(REAL(cuInit, flags));
  status_start();
  return CUDA_SUCCESS;
}

/* These turn a table of the driver's functions into rows of hooks. */
#define SCHEDULED_ROW(symbol, ...) CUDA_HOOK(symbol, may_be_scheduled),
#define SCHEDULED_TWIN_ROWS(symbol, ...) CUDA_HOOK_TWINS(symbol, may_be_scheduled),

const struct hook hooks[] = {
    CUDA_HOOK(cuInit, NULL),

    /* teardown_hooks.c */
    CUDA_HOOK(cuDevicePrimaryCtxRelease, tracks_contexts),
    CUDA_HOOK(cuDevicePrimaryCtxRelease_v2, tracks_contexts),
    CUDA_HOOK(cuDevicePrimaryCtxReset, tracks_contexts),
    CUDA_HOOK(cuDevicePrimaryCtxReset_v2, tracks_contexts),
    CUDA_HOOK(cuCtxDestroy_v2, tracks_contexts),

    /* memory/context_hooks.c */
    CUDA_HOOK(cuDevicePrimaryCtxRetain, under_memory_limit),
    CUDA_HOOK(cuCtxCreate_v2, under_memory_limit),
    CUDA_HOOK(cuCtxCreate_v3, under_memory_limit),
    CUDA_HOOK(cuCtxCreate_v4, under_memory_limit),

    /* memory/allocation_hooks.c */
    CUDA_HOOK(cuMemAlloc_v2, under_memory_limit),
    CUDA_HOOK(cuMemAllocPitch_v2, under_memory_limit),
    CUDA_HOOK(cuMemAllocManaged, under_memory_limit),
    CUDA_HOOK(cuMemFree_v2, under_memory_limit),
    CUDA_HOOK_TWINS(cuMemFreeAsync, under_memory_limit),
    CUDA_HOOK(cuArrayCreate_v2, under_memory_limit),
    CUDA_HOOK(cuArray3DCreate_v2, under_memory_limit),
    CUDA_HOOK(cuArrayDestroy, under_memory_limit),
    CUDA_HOOK(cuMipmappedArrayCreate, under_memory_limit),
    CUDA_HOOK(cuMipmappedArrayDestroy, under_memory_limit),

    /* memory/pool_hooks.c */
    CUDA_HOOK_TWINS(cuMemAllocAsync, under_memory_limit),
    CUDA_HOOK_TWINS(cuMemAllocFromPoolAsync, under_memory_limit),
    CUDA_HOOK(cuMemPoolCreate, under_memory_limit),
    CUDA_HOOK(cuMemPoolDestroy, under_memory_limit),

    /* memory/virtual_hooks.c */
    CUDA_HOOK(cuMemCreate, under_memory_limit),
    CUDA_HOOK(cuMemRelease, under_memory_limit),
    CUDA_HOOK(cuMemRetainAllocationHandle, under_memory_limit),
    CUDA_HOOK(cuMemMap, under_memory_limit),
    CUDA_HOOK(cuMemUnmap, under_memory_limit),

    /* memory/graph_hooks.c */
    CUDA_HOOK(cuGraphInstantiate, under_memory_limit),
    CUDA_HOOK(cuGraphInstantiate_v2, under_memory_limit),
    CUDA_HOOK(cuGraphInstantiateWithFlags, under_memory_limit),
    CUDA_HOOK_TWINS(cuGraphInstantiateWithParams, under_memory_limit),
    CUDA_HOOK(cuGraphExecDestroy, under_memory_limit),

    /* memory/report_hooks.c */
    CUDA_HOOK(cuMemGetInfo_v2, under_memory_limit),
    CUDA_HOOK(cuDeviceTotalMem_v2, under_memory_limit),
    NVML_HOOK(nvmlDeviceGetMemoryInfo, under_memory_limit),
    NVML_HOOK(nvmlDeviceGetMemoryInfo_v2, under_memory_limit),

    /* compute/launch_hooks.c */
    CUDA_HOOK_TWINS(cuLaunchKernel, may_be_scheduled),
    CUDA_HOOK_TWINS(cuLaunchKernelEx, may_be_scheduled),
    CUDA_HOOK_TWINS(cuLaunchCooperativeKernel, may_be_scheduled),
    CUDA_HOOK_TWINS(cuGraphLaunch, may_be_scheduled),
    CUDA_HOOK(cuLaunch, may_be_scheduled),
    CUDA_HOOK(cuLaunchGrid, may_be_scheduled),
    CUDA_HOOK(cuLaunchGridAsync, may_be_scheduled),
    CUDA_HOOK(cuLaunchCooperativeKernelMultiDevice, may_be_scheduled),
    CUDA_HOOK_TWINS(cuStreamWaitValue32_v2, may_be_scheduled),

    /* compute/copy_hooks.c */
    CUDA_ALL_COPIES(SCHEDULED_ROW, SCHEDULED_TWIN_ROWS)

    /* compute/stream_hooks.c */
    CUDA_HOOK(cuStreamDestroy_v2, may_be_scheduled),
    CUDA_HOOK_TWINS(cuStreamBeginCapture, may_be_scheduled),
    CUDA_HOOK_TWINS(cuStreamBeginCapture_v2, may_be_scheduled),
    CUDA_HOOK_TWINS(cuStreamBeginCaptureToGraph, may_be_scheduled),
    CUDA_HOOK_TWINS(cuStreamEndCapture, may_be_scheduled),

    END_OF_HOOKS,
};
