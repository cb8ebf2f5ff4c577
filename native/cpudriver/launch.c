/* Modules and kernel launches. A module is the caller's own struct host_module, not a copy, and a function is one of
 * its kernels. */
#include <string.h>

#include "machine.h"
#include "recording.h"
#include "stream.h"

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  CUcontext context;
  TRY(context_current(&context));
  if (!image || strncmp(image, HOST_MODULE_MAGIC, sizeof HOST_MODULE_MAGIC) != 0) {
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

  const struct host_module *host_module = (const struct host_module *)module;
  for (const struct host_kernel *kernel = host_module->kernels; kernel->name; kernel++) {
    if (strcmp(kernel->name, name) == 0) {
      *function = (CUfunction)kernel;
      return CUDA_SUCCESS;
    }
  }
  return CUDA_ERROR_NOT_FOUND;
}

/* A kernel takes one parameter, its struct of arguments, and runs on a one-dimensional grid. */
CUresult cuLaunchKernel(CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params, void **extra) {
  const struct host_kernel *kernel = (const struct host_kernel *)function;
  if (!kernel) {
    return CUDA_ERROR_INVALID_HANDLE;
  }

  bool valid_size = gx > 0 && bx > 0 && bx <= MACHINE_MAX_THREADS_PER_BLOCK;
  bool lacks_arguments = kernel->args_size && !params;
  if (!valid_size || lacks_arguments) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  bool one_dimensional = gy == 1 && gz == 1 && by == 1 && bz == 1;
  if (!one_dimensional || extra) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }

  TRY(stream_resolve(&stream));
  struct work work = {
      .kernel = kernel,
      .args = params ? params[0] : NULL,
      .threads = (long)gx * bx,
      .engine = ENGINE_COMPUTE,
  };
  return recording_submit(__func__, ACTIVITY_KERNEL, 0, stream, &work);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params) {
  return cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, params, NULL);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **params, void **extra) {
  if (!config) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                        config->blockDimY, config->blockDimZ, config->sharedMemBytes, config->hStream, params, extra);
}

/* Its stream is inside the configuration, where PER_THREAD_TWIN cannot reach it. */
CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction function, void **params, void **extra) {
  if (!config) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  CUlaunchConfig per_thread = *config;
  if (!per_thread.hStream) {
    per_thread.hStream = CU_STREAM_PER_THREAD;
  }
  return cuLaunchKernelEx(&per_thread, function, params, extra);
}

PER_THREAD_TWIN(cuLaunchKernel, (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params, void **extra),
                (function, gx, gy, gz, bx, by, bz, shared, stream, params, extra))
PER_THREAD_TWIN(cuLaunchCooperativeKernel, (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params),
                (function, gx, gy, gz, bx, by, bz, shared, stream, params))
