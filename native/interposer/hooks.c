/* Every function that the library wraps, and when. Without a limit of its kind, a lookup gets the
 * driver's own pointer and the library costs that call nothing. */
#include "gpu.h"

static bool memory(void) {
  return settings()->limits_memory || settings()->malformed;
}

static bool compute(void) {
  return settings()->limits_compute;
}

static bool either(void) {
  return memory() || compute();
}

const struct hook hooks[] = {
    CUDA_HOOK(cuInit, NULL),

    CUDA_HOOK(cuDevicePrimaryCtxRetain, memory),
    CUDA_HOOK(cuCtxCreate_v2, memory),
    CUDA_HOOK(cuCtxCreate_v3, memory),
    CUDA_HOOK(cuCtxCreate_v4, memory),
    CUDA_HOOK(cuDevicePrimaryCtxRelease, either),
    CUDA_HOOK(cuDevicePrimaryCtxRelease_v2, either),
    CUDA_HOOK(cuDevicePrimaryCtxReset, either),
    CUDA_HOOK(cuDevicePrimaryCtxReset_v2, either),
    CUDA_HOOK(cuCtxDestroy_v2, either),

    CUDA_HOOK(cuMemAlloc_v2, memory),
    CUDA_HOOK(cuMemAllocPitch_v2, memory),
    CUDA_HOOK(cuMemAllocManaged, memory),
    CUDA_HOOK(cuMemFree_v2, memory),
    CUDA_HOOK(cuArrayCreate_v2, memory),
    CUDA_HOOK(cuArray3DCreate_v2, memory),
    CUDA_HOOK(cuArrayDestroy, memory),
    CUDA_HOOK(cuMipmappedArrayCreate, memory),
    CUDA_HOOK(cuMipmappedArrayDestroy, memory),
    CUDA_HOOK_TWINS(cuMemAllocAsync, memory),
    CUDA_HOOK_TWINS(cuMemAllocFromPoolAsync, memory),
    CUDA_HOOK_TWINS(cuMemFreeAsync, memory),
    CUDA_HOOK(cuMemPoolCreate, memory),
    CUDA_HOOK(cuMemPoolDestroy, memory),
    CUDA_HOOK(cuMemCreate, memory),
    CUDA_HOOK(cuMemRelease, memory),
    CUDA_HOOK(cuMemRetainAllocationHandle, memory),
    CUDA_HOOK(cuMemMap, memory),
    CUDA_HOOK(cuMemUnmap, memory),
    CUDA_HOOK(cuGraphInstantiate, memory),
    CUDA_HOOK(cuGraphInstantiate_v2, memory),
    CUDA_HOOK(cuGraphInstantiateWithFlags, memory),
    CUDA_HOOK_TWINS(cuGraphInstantiateWithParams, memory),
    CUDA_HOOK(cuGraphExecDestroy, memory),
    CUDA_HOOK(cuMemGetInfo_v2, memory),
    CUDA_HOOK(cuDeviceTotalMem_v2, memory),
    NVML_HOOK(nvmlDeviceGetMemoryInfo, memory),
    NVML_HOOK(nvmlDeviceGetMemoryInfo_v2, memory),

    CUDA_HOOK_TWINS(cuLaunchKernel, compute),
    CUDA_HOOK_TWINS(cuLaunchKernelEx, compute),
    CUDA_HOOK_TWINS(cuLaunchCooperativeKernel, compute),
    CUDA_HOOK_TWINS(cuGraphLaunch, compute),
    CUDA_HOOK(cuLaunch, compute),
    CUDA_HOOK(cuLaunchGrid, compute),
    CUDA_HOOK(cuLaunchGridAsync, compute),
    CUDA_HOOK(cuLaunchCooperativeKernelMultiDevice, compute),
    CUDA_HOOK(cuStreamDestroy_v2, compute),
    CUDA_HOOK_TWINS(cuStreamBeginCapture, compute),
    CUDA_HOOK_TWINS(cuStreamBeginCapture_v2, compute),
    CUDA_HOOK_TWINS(cuStreamBeginCaptureToGraph, compute),
    CUDA_HOOK_TWINS(cuStreamEndCapture, compute),
    END_OF_HOOKS,
};
