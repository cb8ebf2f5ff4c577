/* The table of every function that the library wraps, and of when it does. If no limit needs a function, a lookup
 * returns the driver's own pointer, and the library adds nothing to that call.
 *
 * The wrappers are in the *_hooks.c files of memory/, compute/ and swap/, under the driver's names. */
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

static bool swaps(void) {
  return config_get()->swaps;
}

static bool tracks_memory(void) {
  return under_memory_limit() || swaps();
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
  if (!config_has_any_limit() && (config_wants_scheduling() || swaps())) {
    job_share_settings();
  }

  RETURN_IF_ERROR(REAL(cuInit, flags));
  status_start();
  return CUDA_SUCCESS;
}

/* These turn a table of the driver's functions into rows of hooks. */
#define SCHEDULED_ROW(symbol, ...) CUDA_HOOK(symbol, may_be_scheduled),
#define SCHEDULED_TWIN_ROWS(symbol, ...) CUDA_HOOK_TWINS(symbol, may_be_scheduled),
#define SWAP_ROW(symbol, ...) CUDA_HOOK(symbol, swaps),
#define SWAP_TWIN_ROWS(symbol, ...) CUDA_HOOK_TWINS(symbol, swaps),

const struct hook hooks[] = {
    CUDA_HOOK(cuInit, NULL),

    /* teardown_hooks.c */
    CUDA_HOOK(cuDevicePrimaryCtxRelease, tracks_contexts),
    CUDA_HOOK(cuDevicePrimaryCtxRelease_v2, tracks_contexts),
    CUDA_HOOK(cuDevicePrimaryCtxReset, tracks_contexts),
    CUDA_HOOK(cuDevicePrimaryCtxReset_v2, tracks_contexts),
    CUDA_HOOK(cuCtxDestroy_v2, tracks_contexts),

    /* memory/context_hooks.c */
    CUDA_HOOK(cuDevicePrimaryCtxRetain, tracks_memory),
    CUDA_HOOK(cuCtxCreate_v2, tracks_memory),
    CUDA_HOOK(cuCtxCreate_v3, tracks_memory),
    CUDA_HOOK(cuCtxCreate_v4, tracks_memory),

    /* memory/allocation_hooks.c */
    CUDA_HOOK(cuMemAlloc_v2, tracks_memory),
    CUDA_HOOK(cuMemAllocPitch_v2, tracks_memory),
    CUDA_HOOK(cuMemAllocManaged, tracks_memory),
    CUDA_HOOK(cuMemFree_v2, tracks_memory),
    CUDA_HOOK_TWINS(cuMemFreeAsync, tracks_memory),
    CUDA_HOOK(cuArrayCreate_v2, tracks_memory),
    CUDA_HOOK(cuArray3DCreate_v2, tracks_memory),
    CUDA_HOOK(cuArrayDestroy, tracks_memory),
    CUDA_HOOK(cuMipmappedArrayCreate, tracks_memory),
    CUDA_HOOK(cuMipmappedArrayDestroy, tracks_memory),

    /* memory/pool_hooks.c */
    CUDA_HOOK_TWINS(cuMemAllocAsync, tracks_memory),
    CUDA_HOOK_TWINS(cuMemAllocFromPoolAsync, tracks_memory),
    CUDA_HOOK(cuMemPoolCreate, under_memory_limit),
    CUDA_HOOK(cuMemPoolDestroy, under_memory_limit),

    /* memory/virtual_hooks.c */
    CUDA_HOOK(cuMemCreate, tracks_memory),
    CUDA_HOOK(cuMemRelease, tracks_memory),
    CUDA_HOOK(cuMemRetainAllocationHandle, tracks_memory),
    CUDA_HOOK(cuMemMap, tracks_memory),
    CUDA_HOOK(cuMemUnmap, tracks_memory),

    /* memory/graph_hooks.c */
    CUDA_HOOK(cuGraphInstantiate, tracks_memory),
    CUDA_HOOK(cuGraphInstantiate_v2, tracks_memory),
    CUDA_HOOK(cuGraphInstantiateWithFlags, tracks_memory),
    CUDA_HOOK_TWINS(cuGraphInstantiateWithParams, tracks_memory),
    CUDA_HOOK(cuGraphExecDestroy, under_memory_limit),

    /* memory/report_hooks.c */
    CUDA_HOOK(cuMemGetInfo_v2, tracks_memory),
    CUDA_HOOK(cuDeviceTotalMem_v2, under_memory_limit),
    NVML_HOOK(nvmlDeviceGetMemoryInfo, tracks_memory),
    NVML_HOOK(nvmlDeviceGetMemoryInfo_v2, tracks_memory),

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

    /* compute/wait_hooks.c */
    CUDA_HOOK(cuCtxSynchronize, may_be_scheduled),
    CUDA_HOOK(cuCtxSynchronize_v2, may_be_scheduled),
    CUDA_HOOK_TWINS(cuStreamSynchronize, may_be_scheduled),
    CUDA_HOOK(cuEventSynchronize, may_be_scheduled),

    /* compute/stream_hooks.c */
    CUDA_HOOK(cuStreamDestroy_v2, may_be_scheduled),
    CUDA_HOOK_TWINS(cuStreamBeginCapture, may_be_scheduled),
    CUDA_HOOK_TWINS(cuStreamBeginCapture_v2, may_be_scheduled),
    CUDA_HOOK_TWINS(cuStreamBeginCaptureToGraph, may_be_scheduled),
    CUDA_HOOK_TWINS(cuStreamEndCapture, may_be_scheduled),

    /* swap/{forwarding,pointer,sharing}_hooks.c */
    CUDA_HOOK(cuMemPoolTrimTo, swaps),
    CUDA_HOOK(cuMemPoolGetAttribute, swaps),
    CUDA_HOOK(cuMemPoolSetAttribute, swaps),
    CUDA_HOOK(cuMemSetAccess, swaps),
    CUDA_HOOK(cuMemGetAllocationPropertiesFromHandle, swaps),
    CUDA_HOOK(cuMemExportToShareableHandle, swaps),
    CUDA_HOOK(cuIpcGetMemHandle, swaps),
    CUDA_HOOK(cuIpcCloseMemHandle, swaps),
    CUDA_HOOK(cuPointerGetAttribute, swaps),
    CUDA_HOOK(cuPointerGetAttributes, swaps),
    CUDA_HOOK(cuPointerSetAttribute, swaps),
    CUDA_HOOK(cuMemGetAddressRange_v2, swaps),
    CUDA_HOOK(cuModuleLoadData, swaps),
    CUDA_HOOK(cuModuleGetFunction, swaps),
    CUDA_HOOK_TWINS(cuStreamWriteValue32_v2, swaps),
    CUDA_HOOK(cuIpcOpenMemHandle_v2, may_be_scheduled), /* which explains a handle from a job that swaps */
    CUDA_SWAP_FUNCTIONS(SWAP_ROW, SWAP_TWIN_ROWS)

        END_OF_HOOKS,
};
