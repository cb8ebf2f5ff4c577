#include "binding.h"

#include <dlfcn.h>
#include <stdio.h>

#include "memory_kinds.h"

static struct cuda_driver driver;
activity_sink gorun_span_sink;

#define SPANNED(symbol, arguments)                                                                             \
  ({                                                                                                           \
    activity_sink sink = gorun_span_sink;                                                                      \
    int64_t start = sink ? activity_now() : 0;                                                                 \
    CUresult returned = driver.symbol arguments;                                                               \
    if (sink)                                                                                                  \
      sink(&(struct activity){.kind = ACTIVITY_SPAN, .name = #symbol, .start = start, .end = activity_now()}); \
    returned;                                                                                                  \
  })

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
  if (!lookup) {
    return "libcuda.so.1 is older than CUDA 12.0; update the NVIDIA driver";
  }

  CUdriverProcAddressQueryResult status;
#define RESOLVE(symbol, name, version, parameters) lookup(#name, (void **)&driver.symbol, version, 0, &status);
#define RESOLVE_TWINS(symbol, name, version, parameters)                         \
  RESOLVE(symbol, name, version, parameters)                                     \
  lookup(#name, (void **)&driver.symbol##_ptsz, version < 7000 ? 7000 : version, \
         CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, &status);
  CUDA_FUNCTIONS(RESOLVE, RESOLVE_TWINS)
  /* A stub library answers no lookup, but its exported cuInit says what it is. */
  if (!driver.cuInit) {
    driver.cuInit = dlsym(library, "cuInit");
  }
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

static CUresult take_in_graph(size_t bytes, CUstream stream) {
  CUgraph graph;
  CUgraphExec exec;
  CUresult result = driver.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  if (result) {
    return result;
  }
  CUresult allocated = driver.cuMemAllocAsync(&(CUdeviceptr){0}, bytes, stream);
  result = driver.cuStreamEndCapture(stream, &graph);
  if (allocated) {
    return allocated;
  }
  if (!result) {
    result = driver.cuGraphInstantiateWithFlags(&exec, graph, 0);
  }
  return result ? result : driver.cuGraphLaunch(exec, stream);
}

CUresult gorun_take(const char *kind, size_t bytes, CUstream stream) {
  static CUmemoryPool pool;
  CUresult result = CUDA_SUCCESS;
  if (!pool && !strncmp(kind, "pool", 4)) {
    result = driver.cuMemPoolCreate(
        &pool, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = on_first_device.location});
  }
  if (!result) {
    result = strcmp(kind, "graph") ? take_memory(&driver, kind, bytes, stream, pool, &(union held){0})
                                   : take_in_graph(bytes, stream);
  }
  return result ? result : driver.cuCtxSynchronize();
}

CUresult gorun_replay(const struct gorun_launch *launches, size_t count, CUstream stream, uint64_t *issued) {
  CUresult result = CUDA_SUCCESS;
  size_t done = 0;
  for (; done < count; done++) {
    const struct gorun_launch *l = &launches[done];
    result = SPANNED(cuLaunchKernel, (l->function, l->grid, 1, 1, l->block, 1, 1, 0, stream, l->params, NULL));
    if (result != CUDA_SUCCESS) {
      break;
    }
  }
  *issued += done;
  return result;
}

#define DEFINE(symbol, parameters, arguments)                                 \
  CUresult gorun_##symbol parameters {                                        \
    return driver.symbol ? SPANNED(symbol, arguments) : CUDA_ERROR_NOT_FOUND; \
  }
GORUN_CALLS(DEFINE)
