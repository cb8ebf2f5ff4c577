#include "binding.h"

#include <dlfcn.h>
#include <stdio.h>

static struct cuda_driver driver;

/* Loads the driver as the CUDA runtime does, so that an interposer sees us as it sees PyTorch. */
const char *gorun_load(void) {
  static char reason[512];
  /* Go exits without flushing C's streams, which would lose NCCL's log. */
  setvbuf(stdout, NULL, _IOLBF, 0);

  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) {
    snprintf(reason, sizeof reason, "%s", dlerror());
    return reason;
  }
  __typeof__(driver.cuGetProcAddress_v2) lookup = dlsym(library, "cuGetProcAddress_v2");
  if (!lookup) return "libcuda.so.1 is older than CUDA 12.0; update the NVIDIA driver";

  CUdriverProcAddressQueryResult status;
#define RESOLVE(symbol, name, version, parameters)                                                  \
  lookup(#name, (void **)&driver.symbol, version, 0, &status);
  CUDA_FUNCTIONS(RESOLVE, RESOLVE)
  /* A stub library answers no lookup, but its exported cuInit says what it is. */
  if (!driver.cuInit) driver.cuInit = dlsym(library, "cuInit");
  driver.cuGetProcAddress_v2 = lookup;
  return NULL;
}

const char *gorun_provider(const char *name) {
  void *function = NULL;
  CUdriverProcAddressQueryResult status;
  Dl_info info;
  driver.cuGetProcAddress_v2(name, &function, 12000, 0, &status);
  return function && dladdr(function, &info) ? info.dli_fname : NULL;
}

CUresult gorun_replay(const struct gorun_launch *launches, size_t count, CUstream stream,
                      uint64_t *issued) {
  CUresult result = CUDA_SUCCESS;
  size_t done = 0;
  for (; done < count; done++) {
    const struct gorun_launch *l = &launches[done];
    result = driver.cuLaunchKernel(l->function, l->grid, 1, 1, l->block, 1, 1, 0, stream, l->params, NULL);
    if (result != CUDA_SUCCESS) break;
  }
  *issued += done;
  return result;
}

#define DEFINE(symbol, parameters, arguments)                                                       \
  CUresult gorun_##symbol parameters {                                                              \
    return driver.symbol ? driver.symbol arguments : CUDA_ERROR_NOT_FOUND;                          \
  }
GORUN_CALLS(DEFINE)
