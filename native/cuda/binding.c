#include "binding.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>

#include "memory_kinds.h"

enum {
  PER_THREAD_STREAMS_VERSION = 7000, /* no _ptsz form can be looked up at an earlier version */
  OLDEST_SUPPORTED_VERSION = 12000,
};

static struct cuda_driver driver;
activity_sink gorun_span_sink;

const struct cuda_driver *gorun_driver(void) {
  return &driver;
}

static void report_span(activity_sink sink, const char *name, int64_t start) {
  sink(&(struct activity){.kind = ACTIVITY_SPAN, .name = name, .start = start, .end = activity_now()});
}

/* Calls a driver function and gives its result. Reports the call as a span if there is a sink. */
#define TIMED_CALL(symbol, arguments)                    \
  ({                                                     \
    activity_sink span_sink = gorun_span_sink;           \
    int64_t span_start = span_sink ? activity_now() : 0; \
    CUresult call_result = driver.symbol arguments;      \
    if (span_sink) {                                     \
      report_span(span_sink, #symbol, span_start);       \
    }                                                    \
    call_result;                                         \
  })

typedef __typeof__(driver.cuGetProcAddress_v2) lookup_function;

/* Returns null if the driver lacks the function. */
static void *look_up(lookup_function lookup, const char *name, int version, bool per_thread) {
  cuuint64_t flags = 0;
  if (per_thread) {
    flags = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    version = version < PER_THREAD_STREAMS_VERSION ? PER_THREAD_STREAMS_VERSION : version;
  }

  void *function = NULL;
  CUdriverProcAddressQueryResult status;
  lookup(name, &function, version, flags, &status);
  return function;
}

#define RESOLVE(symbol, name, version, parameters) driver.symbol = look_up(lookup, #name, version, false);
#define RESOLVE_TWINS(symbol, name, version, parameters) \
  RESOLVE(symbol, name, version, parameters)             \
  driver.symbol##_ptsz = look_up(lookup, #name, version, true);

/* Finds the functions as the CUDA runtime does, so that an interposer sees this process as it sees PyTorch. */
const char *gorun_load(void) {
  static char reason[512];

  /* Go exits without flushing C's streams, which would lose NCCL's log. */
  setvbuf(stdout, NULL, _IOLBF, 0);

  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) {
    snprintf(reason, sizeof reason, "%s", dlerror());
    return reason;
  }

  lookup_function lookup = dlsym(library, "cuGetProcAddress_v2");
  if (!lookup) {
    return "libcuda.so.1 is older than CUDA 12.0; update the NVIDIA driver";
  }

  CUDA_FUNCTIONS(RESOLVE, RESOLVE_TWINS)
  driver.cuGetProcAddress_v2 = lookup;

  /* A stub library answers no lookup, but its exported cuInit returns an error that says what it is. */
  if (!driver.cuInit) {
    driver.cuInit = dlsym(library, "cuInit");
  }
  return NULL;
}

const char *gorun_provider(const char *name) {
  void *function = look_up(driver.cuGetProcAddress_v2, name, OLDEST_SUPPORTED_VERSION, false);

  Dl_info info;
  if (!function || !dladdr(function, &info)) {
    return NULL;
  }
  return info.dli_fname;
}

/* Captures a graph that allocates, and launches it. */
static CUresult take_in_graph(size_t bytes, CUstream stream) {
  CUresult result = driver.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  if (result != CUDA_SUCCESS) {
    return result;
  }

  /* The capture must end even if the allocation fails. */
  CUdeviceptr pointer = 0;
  CUgraph graph;
  CUresult allocated = driver.cuMemAllocAsync(&pointer, bytes, stream);
  result = driver.cuStreamEndCapture(stream, &graph);
  if (allocated != CUDA_SUCCESS) {
    return allocated;
  }
  if (result != CUDA_SUCCESS) {
    return result;
  }

  CUgraphExec exec;
  result = driver.cuGraphInstantiateWithFlags(&exec, graph, 0);
  if (result != CUDA_SUCCESS) {
    return result;
  }
  return driver.cuGraphLaunch(exec, stream);
}

static CUresult take(const char *kind, size_t bytes, CUstream stream) {
  static CUmemoryPool pool;

  if (strcmp(kind, "graph") == 0) {
    return take_in_graph(bytes, stream);
  }

  bool needs_pool = strncmp(kind, "pool", strlen("pool")) == 0;
  if (needs_pool && !pool) {
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = on_first_device.location};
    CUresult result = driver.cuMemPoolCreate(&pool, &properties);
    if (result != CUDA_SUCCESS) {
      return result;
    }
  }

  union held handle = {0};
  return take_memory(&driver, kind, bytes, stream, pool, &handle);
}

CUresult gorun_take(const char *kind, size_t bytes, CUstream stream) {
  CUresult result = take(kind, bytes, stream);
  if (result != CUDA_SUCCESS) {
    return result;
  }
  return driver.cuCtxSynchronize();
}

CUresult gorun_replay(const struct gorun_launch *launches, size_t count, CUstream stream, uint64_t *issued) {
  for (size_t i = 0; i < count; i++) {
    const struct gorun_launch *launch = &launches[i];
    CUresult result = TIMED_CALL(
        cuLaunchKernel, (launch->function, launch->grid, 1, 1, launch->block, 1, 1, 0, stream, launch->params, NULL));
    if (result != CUDA_SUCCESS) {
      *issued += i;
      return result;
    }
  }

  *issued += count;
  return CUDA_SUCCESS;
}

#define DEFINE_CALL(symbol, parameters, arguments) \
  CUresult gorun_##symbol parameters {             \
    if (!driver.symbol) {                          \
      return CUDA_ERROR_NOT_FOUND;                 \
    }                                              \
    return TIMED_CALL(symbol, arguments);          \
  }

GORUN_CALLS(DEFINE_CALL)
