/* Modules and kernel launches. A module is the caller's own struct host_module, not a copy. */
#include <string.h>

#include "driver.h"

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  CUcontext context;
  TRY(current_context(&context));
  if (!image || strncmp(image, HOST_MODULE_MAGIC, sizeof HOST_MODULE_MAGIC)) {
    return CUDA_ERROR_INVALID_IMAGE;
  }
  *module = (CUmodule)image;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  return module ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  if (!module) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  for (const struct host_kernel *kernel = ((const struct host_module *)module)->kernels; kernel->name; kernel++) {
    if (strcmp(kernel->name, name)) {
      continue;
    }
    *function = (CUfunction)kernel;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params, void **extra) {
  const struct host_kernel *kernel = (const struct host_kernel *)function;
  if (!kernel) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  if (!gx || !bx || bx > 1024 || (kernel->args_size && !params)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (gy != 1 || gz != 1 || by != 1 || bz != 1 || extra) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return submit_shown(__func__, ACTIVITY_KERNEL, 0, stream, kernel, (long)gx * bx, params ? params[0] : NULL);
}
PER_THREAD_TWIN(cuLaunchKernel, (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params, void **extra),
                (function, gx, gy, gz, bx, by, bz, shared, stream, params, extra))

CUresult cuLaunchCooperativeKernel(CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params) {
  return cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, params, NULL);
}
PER_THREAD_TWIN(cuLaunchCooperativeKernel, (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params),
                (function, gx, gy, gz, bx, by, bz, shared, stream, params))

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction function, void **params, void **extra) {
  if (!c) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return cuLaunchKernel(function, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ,
                        c->sharedMemBytes, c->hStream, params, extra);
}

CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction function, void **params, void **extra) {
  if (!config) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  CUlaunchConfig own = *config;
  if (!own.hStream) {
    own.hStream = CU_STREAM_PER_THREAD;
  }
  return cuLaunchKernelEx(&own, function, params, extra);
}
