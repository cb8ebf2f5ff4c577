/* The C side of package cuda: cgo cannot call through function pointers. */
#ifndef GORUN_BINDING_H
#define GORUN_BINDING_H

#include "activity.h"
#include "cuda_functions.h"

/* Loads libcuda.so.1. Returns null, or the reason in a static string. */
const char *gorun_load(void);
/* The file that holds what a lookup of name returns, or null. */
const char *gorun_provider(const char *name);

/* While it is set, each call is timed from outside the driver and any interposer, and passed to it. */
extern activity_sink gorun_span_sink;

/* Takes memory in one of the ways of memory_kinds.h, or as "graph", and never gives it back. */
CUresult gorun_take(const char *kind, size_t bytes, CUstream stream);

struct gorun_launch {
  CUfunction function;
  unsigned grid, block;
  void **params;
};

/* Issues the launches in order, and adds those that succeeded to *issued. */
CUresult gorun_replay(const struct gorun_launch *launches, size_t count, CUstream stream, uint64_t *issued);

/* Each direct call: its symbol, parameters and arguments. */
#define GORUN_CALLS(X)                                                                            \
  X(cuInit, (unsigned a), (a))                                                                    \
  X(cuDriverGetVersion, (int *a), (a))                                                            \
  X(cuGetErrorName, (CUresult a, const char **b), (a, b))                                         \
  X(cuDeviceGetCount, (int *a), (a))                                                              \
  X(cuDeviceGet, (CUdevice * a, int b), (a, b))                                                   \
  X(cuDeviceGetName, (char *a, int b, CUdevice c), (a, b, c))                                     \
  X(cuDeviceGetUuid_v2, (CUuuid * a, CUdevice b), (a, b))                                         \
  X(cuDeviceGetPCIBusId, (char *a, int b, CUdevice c), (a, b, c))                                 \
  X(cuDeviceTotalMem_v2, (size_t *a, CUdevice b), (a, b))                                         \
  X(cuDevicePrimaryCtxRetain, (CUcontext * a, CUdevice b), (a, b))                                \
  X(cuDevicePrimaryCtxRelease_v2, (CUdevice a), (a))                                              \
  X(cuCtxSetCurrent, (CUcontext a), (a))                                                          \
  X(cuCtxSynchronize, (void), ())                                                                 \
  X(cuMemGetInfo_v2, (size_t *a, size_t *b), (a, b))                                              \
  X(cuMemAlloc_v2, (CUdeviceptr * a, size_t b), (a, b))                                           \
  X(cuMemFree_v2, (CUdeviceptr a), (a))                                                           \
  X(cuMemcpyHtoD_v2, (CUdeviceptr a, const void *b, size_t c), (a, b, c))                         \
  X(cuMemcpyDtoH_v2, (void *a, CUdeviceptr b, size_t c), (a, b, c))                               \
  X(cuMemcpyDtoDAsync_v2, (CUdeviceptr a, CUdeviceptr b, size_t c, CUstream d), (a, b, c, d))     \
  X(cuMemcpyHtoDAsync_v2, (CUdeviceptr a, const void *b, size_t c, CUstream d), (a, b, c, d))     \
  X(cuMemcpyDtoHAsync_v2, (void *a, CUdeviceptr b, size_t c, CUstream d), (a, b, c, d))           \
  X(cuMemHostAlloc, (void **a, size_t b, unsigned c), (a, b, c))                                  \
  X(cuMemFreeHost, (void *a), (a))                                                                \
  X(cuIpcGetMemHandle, (CUipcMemHandle * a, CUdeviceptr b), (a, b))                               \
  X(cuIpcOpenMemHandle_v2, (CUdeviceptr * a, CUipcMemHandle b, unsigned c), (a, b, c))            \
  X(cuIpcCloseMemHandle, (CUdeviceptr a), (a))                                                    \
  X(cuStreamWriteValue32_v2, (CUstream a, CUdeviceptr b, cuuint32_t c, unsigned d), (a, b, c, d)) \
  X(cuStreamWaitValue32_v2, (CUstream a, CUdeviceptr b, cuuint32_t c, unsigned d), (a, b, c, d))  \
  X(cuStreamWaitEvent, (CUstream a, CUevent b, unsigned c), (a, b, c))                            \
  X(cuEventCreate, (CUevent * a, unsigned b), (a, b))                                             \
  X(cuEventDestroy_v2, (CUevent a), (a))                                                          \
  X(cuEventRecord, (CUevent a, CUstream b), (a, b))                                               \
  X(cuEventQuery, (CUevent a), (a))                                                               \
  X(cuEventElapsedTime, (float *a, CUevent b, CUevent c), (a, b, c))                              \
  X(cuStreamCreate, (CUstream * a, unsigned b), (a, b))                                           \
  X(cuStreamDestroy_v2, (CUstream a), (a))                                                        \
  X(cuStreamSynchronize, (CUstream a), (a))                                                       \
  X(cuModuleLoadData, (CUmodule * a, const void *b), (a, b))                                      \
  X(cuModuleUnload, (CUmodule a), (a))                                                            \
  X(cuModuleGetFunction, (CUfunction * a, CUmodule b, const char *c), (a, b, c))                  \
  X(cuStreamBeginCapture_v2, (CUstream a, CUstreamCaptureMode b), (a, b))                         \
  X(cuStreamEndCapture, (CUstream a, CUgraph * b), (a, b))                                        \
  X(cuGraphInstantiateWithFlags, (CUgraphExec * a, CUgraph b, unsigned long long c), (a, b, c))   \
  X(cuGraphLaunch, (CUgraphExec a, CUstream b), (a, b))                                           \
  X(cuGraphDestroy, (CUgraph a), (a))                                                             \
  X(cuGraphExecDestroy, (CUgraphExec a), (a))

#define GORUN_DECLARE(symbol, parameters, arguments) CUresult gorun_##symbol parameters;
GORUN_CALLS(GORUN_DECLARE)

#endif
