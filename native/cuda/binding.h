/* The C side of package cuda. It exists because cgo cannot call through function pointers. */
#ifndef GORUN_BINDING_H
#define GORUN_BINDING_H

#include "activity.h"
#include "cuda_functions.h"

/* Loads libcuda.so.1. Returns null, or the reason for its failure in a static string. */
const char *gorun_load(void);

/* Returns the functions that gorun_load has found. */
const struct cuda_driver *gorun_driver(void);

/* Returns the path of the library that a lookup of the function leads to, or null. */
const char *gorun_provider(const char *name);

/* While this is set, each call is timed from outside the driver and any interposer, and reported to it. */
extern activity_sink gorun_span_sink;

/* Allocates memory in one of the ways of memory_kinds.h, or as "graph", and never frees it. */
CUresult gorun_take(const char *kind, size_t bytes, CUstream stream);

/* A launch on a one-dimensional grid. */
struct gorun_launch {
  CUfunction function;
  unsigned grid;  /* blocks */
  unsigned block; /* threads in each */
  void **params;  /* borrowed; one pointer for each argument */
};

/* Issues the launches in order, up to the first that fails. Adds the number that succeeded to *issued. */
CUresult gorun_replay(const struct gorun_launch *launches, size_t count, CUstream stream, uint64_t *issued);

/* The driver functions that Go calls directly. A row is X(symbol, parameters, arguments), and becomes a function
 * gorun_symbol that returns CUDA_ERROR_NOT_FOUND if the driver lacks the symbol. */
#define GORUN_CALLS(X)                                                                                                \
  X(cuInit, (unsigned flags), (flags))                                                                                \
  X(cuDriverGetVersion, (int *version), (version))                                                                    \
  X(cuGetErrorName, (CUresult error, const char **name), (error, name))                                               \
  X(cuDeviceGetCount, (int *count), (count))                                                                          \
  X(cuDeviceGet, (CUdevice * device, int ordinal), (device, ordinal))                                                 \
  X(cuDeviceGetName, (char *name, int size, CUdevice device), (name, size, device))                                   \
  X(cuDeviceGetUuid_v2, (CUuuid * uuid, CUdevice device), (uuid, device))                                             \
  X(cuDeviceGetPCIBusId, (char *id, int size, CUdevice device), (id, size, device))                                   \
  X(cuDeviceTotalMem_v2, (size_t *bytes, CUdevice device), (bytes, device))                                           \
  X(cuDeviceCanAccessPeer, (int *can_access, CUdevice device, CUdevice peer), (can_access, device, peer))             \
  X(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice device), (context, device))                              \
  X(cuDevicePrimaryCtxRelease_v2, (CUdevice device), (device))                                                        \
  X(cuCtxSetCurrent, (CUcontext context), (context))                                                                  \
  X(cuCtxSynchronize, (void), ())                                                                                     \
  X(cuMemGetInfo_v2, (size_t *free_bytes, size_t *total), (free_bytes, total))                                        \
  X(cuMemAlloc_v2, (CUdeviceptr * pointer, size_t bytes), (pointer, bytes))                                           \
  X(cuMemFree_v2, (CUdeviceptr pointer), (pointer))                                                                   \
  X(cuMemcpyHtoD_v2, (CUdeviceptr to, const void *from, size_t bytes), (to, from, bytes))                             \
  X(cuMemcpyDtoH_v2, (void *to, CUdeviceptr from, size_t bytes), (to, from, bytes))                                   \
  X(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),                          \
    (to, from, bytes, stream))                                                                                        \
  X(cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t bytes, CUstream stream),                          \
    (to, from, bytes, stream))                                                                                        \
  X(cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t bytes, CUstream stream), (to, from, bytes, stream))     \
  X(cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags), (memory, bytes, flags))                            \
  X(cuMemFreeHost, (void *memory), (memory))                                                                          \
  X(cuIpcGetMemHandle, (CUipcMemHandle * handle, CUdeviceptr pointer), (handle, pointer))                             \
  X(cuIpcOpenMemHandle_v2, (CUdeviceptr * pointer, CUipcMemHandle handle, unsigned flags), (pointer, handle, flags))  \
  X(cuIpcCloseMemHandle, (CUdeviceptr pointer), (pointer))                                                            \
  X(cuStreamWriteValue32_v2, (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags),                   \
    (stream, cell, value, flags))                                                                                     \
  X(cuStreamWaitValue32_v2, (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags),                    \
    (stream, cell, value, flags))                                                                                     \
  X(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), (stream, event, flags))                      \
  X(cuEventCreate, (CUevent * event, unsigned flags), (event, flags))                                                 \
  X(cuEventDestroy_v2, (CUevent event), (event))                                                                      \
  X(cuEventRecord, (CUevent event, CUstream stream), (event, stream))                                                 \
  X(cuEventQuery, (CUevent event), (event))                                                                           \
  X(cuEventElapsedTime, (float *ms, CUevent start, CUevent end), (ms, start, end))                                    \
  X(cuStreamCreate, (CUstream * stream, unsigned flags), (stream, flags))                                             \
  X(cuStreamDestroy_v2, (CUstream stream), (stream))                                                                  \
  X(cuStreamSynchronize, (CUstream stream), (stream))                                                                 \
  X(cuModuleLoadData, (CUmodule * module, const void *image), (module, image))                                        \
  X(cuModuleUnload, (CUmodule module), (module))                                                                      \
  X(cuModuleGetFunction, (CUfunction * function, CUmodule module, const char *name), (function, module, name))        \
  X(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), (stream, mode))                             \
  X(cuStreamEndCapture, (CUstream stream, CUgraph * graph), (stream, graph))                                          \
  X(cuGraphInstantiateWithFlags, (CUgraphExec * exec, CUgraph graph, unsigned long long flags), (exec, graph, flags)) \
  X(cuGraphLaunch, (CUgraphExec exec, CUstream stream), (exec, stream))                                               \
  X(cuGraphDestroy, (CUgraph graph), (graph))                                                                         \
  X(cuGraphExecDestroy, (CUgraphExec exec), (exec))

#define GORUN_DECLARE(symbol, parameters, arguments) CUresult gorun_##symbol parameters;
GORUN_CALLS(GORUN_DECLARE)

#endif
