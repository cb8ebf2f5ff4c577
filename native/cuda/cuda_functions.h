/* The driver functions that gorun calls, hooks or implements, as one table.
 *
 * To generate code for every function, pass a table two macros, F and S, of four parameters each:
 *
 *     symbol       what the library exports, such as cuMemAlloc_v2
 *     name         what cuGetProcAddress is asked for, such as cuMemAlloc
 *     version      the first CUDA version at which that name means this symbol, such as 3020 for 3.2
 *     parameters   the parameter list, in parentheses; every function returns a CUresult
 *
 * S is for a function that takes a stream. It has a twin, symbol_ptsz, in which the null stream means the calling
 * thread's default stream. F is for all others. Where a name has several symbols, the rows go from oldest to newest.
 * `make check-headers` compares every row with NVIDIA's own headers. */
#ifndef GORUN_CUDA_FUNCTIONS_H
#define GORUN_CUDA_FUNCTIONS_H

#ifndef CUDA_VERSION /* NVIDIA's cuda.h, when it checks this table, supplies the types. */
#include "cuda_types.h"
#endif

#include "copy_functions.h"
#include "swap_functions.h"

/* A launch's grid in blocks, its block in threads, and its bytes of dynamic shared memory. */
#define CUDA_LAUNCH_SHAPE unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared

/* The functions that the CPU driver implements and the Go binding looks up. */
#define CUDA_FUNCTIONS(F, S)                                                                                           \
  /* Initialisation and lookups */                                                                                     \
  F(cuInit, cuInit, 2000, (unsigned flags))                                                                            \
  F(cuDriverGetVersion, cuDriverGetVersion, 2020, (int *version))                                                      \
  F(cuGetErrorName, cuGetErrorName, 6000, (CUresult error, const char **name))                                         \
  F(cuGetErrorString, cuGetErrorString, 6000, (CUresult error, const char **text))                                     \
  F(cuGetProcAddress, cuGetProcAddress, 11030, (const char *name, void **fn, int version, cuuint64_t flags))           \
  F(cuGetProcAddress_v2, cuGetProcAddress, 12000,                                                                      \
    (const char *name, void **fn, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *status))              \
  /* Devices */                                                                                                        \
  F(cuDeviceGetCount, cuDeviceGetCount, 2000, (int *count))                                                            \
  F(cuDeviceGet, cuDeviceGet, 2000, (CUdevice * device, int ordinal))                                                  \
  F(cuDeviceGetName, cuDeviceGetName, 2000, (char *name, int size, CUdevice device))                                   \
  F(cuDeviceGetUuid_v2, cuDeviceGetUuid, 11040, (CUuuid * uuid, CUdevice device))                                      \
  F(cuDeviceGetPCIBusId, cuDeviceGetPCIBusId, 4010, (char *id, int size, CUdevice device))                             \
  F(cuDeviceGetAttribute, cuDeviceGetAttribute, 2000, (int *value, CUdevice_attribute attribute, CUdevice device))     \
  F(cuDeviceTotalMem_v2, cuDeviceTotalMem, 3020, (size_t *bytes, CUdevice device))                                     \
  F(cuDeviceCanAccessPeer, cuDeviceCanAccessPeer, 4000, (int *can_access, CUdevice device, CUdevice peer))             \
  /* Contexts */                                                                                                       \
  F(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 7000, (CUcontext * context, CUdevice device))                  \
  F(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease, 11000, (CUdevice device))                                 \
  F(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset, 11000, (CUdevice device))                                     \
  F(cuDevicePrimaryCtxGetState, cuDevicePrimaryCtxGetState, 7000, (CUdevice device, unsigned *flags, int *active))     \
  F(cuCtxCreate_v2, cuCtxCreate, 3020, (CUcontext * context, unsigned flags, CUdevice device))                         \
  F(cuCtxDestroy_v2, cuCtxDestroy, 4000, (CUcontext context))                                                          \
  F(cuCtxSetCurrent, cuCtxSetCurrent, 4000, (CUcontext context))                                                       \
  F(cuCtxGetCurrent, cuCtxGetCurrent, 4000, (CUcontext * context))                                                     \
  F(cuCtxPushCurrent_v2, cuCtxPushCurrent, 4000, (CUcontext context))                                                  \
  F(cuCtxPopCurrent_v2, cuCtxPopCurrent, 4000, (CUcontext * context))                                                  \
  F(cuCtxGetDevice, cuCtxGetDevice, 2000, (CUdevice * device))                                                         \
  F(cuCtxSynchronize, cuCtxSynchronize, 2000, (void))                                                                  \
  /* Memory and arrays */                                                                                              \
  F(cuMemGetInfo_v2, cuMemGetInfo, 3020, (size_t *free_bytes, size_t *total))                                          \
  F(cuMemAlloc_v2, cuMemAlloc, 3020, (CUdeviceptr * pointer, size_t bytes))                                            \
  F(cuMemFree_v2, cuMemFree, 3020, (CUdeviceptr pointer))                                                              \
  F(cuMemAllocPitch_v2, cuMemAllocPitch, 3020,                                                                         \
    (CUdeviceptr * pointer, size_t *pitch, size_t width, size_t height, unsigned element))                             \
  F(cuMemAllocManaged, cuMemAllocManaged, 6000, (CUdeviceptr * pointer, size_t bytes, unsigned flags))                 \
  F(cuArrayCreate_v2, cuArrayCreate, 3020, (CUarray * array, const CUDA_ARRAY_DESCRIPTOR *shape))                      \
  F(cuArray3DCreate_v2, cuArray3DCreate, 3020, (CUarray * array, const CUDA_ARRAY3D_DESCRIPTOR *shape))                \
  F(cuArrayDestroy, cuArrayDestroy, 2000, (CUarray array))                                                             \
  F(cuMipmappedArrayCreate, cuMipmappedArrayCreate, 5000,                                                              \
    (CUmipmappedArray * array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels))                                 \
  F(cuMipmappedArrayDestroy, cuMipmappedArrayDestroy, 5000, (CUmipmappedArray array))                                  \
  /* Stream-ordered allocation and pools */                                                                            \
  S(cuMemAllocAsync, cuMemAllocAsync, 11020, (CUdeviceptr * pointer, size_t bytes, CUstream stream))                   \
  S(cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync, 11020,                                                           \
    (CUdeviceptr * pointer, size_t bytes, CUmemoryPool pool, CUstream stream))                                         \
  S(cuMemFreeAsync, cuMemFreeAsync, 11020, (CUdeviceptr pointer, CUstream stream))                                     \
  F(cuDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool, 11020, (CUmemoryPool * pool, CUdevice device))               \
  F(cuDeviceGetMemPool, cuDeviceGetMemPool, 11020, (CUmemoryPool * pool, CUdevice device))                             \
  F(cuMemPoolCreate, cuMemPoolCreate, 11020, (CUmemoryPool * pool, const CUmemPoolProps *properties))                  \
  F(cuMemPoolDestroy, cuMemPoolDestroy, 11020, (CUmemoryPool pool))                                                    \
  F(cuMemPoolTrimTo, cuMemPoolTrimTo, 11020, (CUmemoryPool pool, size_t keep))                                         \
  F(cuMemPoolGetAttribute, cuMemPoolGetAttribute, 11020,                                                               \
    (CUmemoryPool pool, CUmemPool_attribute attribute, void *value))                                                   \
  F(cuMemPoolSetAttribute, cuMemPoolSetAttribute, 11020,                                                               \
    (CUmemoryPool pool, CUmemPool_attribute attribute, void *value))                                                   \
  /* Virtual memory */                                                                                                 \
  F(cuMemCreate, cuMemCreate, 10020,                                                                                   \
    (CUmemGenericAllocationHandle * handle, size_t bytes, const CUmemAllocationProp *properties,                       \
     unsigned long long flags))                                                                                        \
  F(cuMemRelease, cuMemRelease, 10020, (CUmemGenericAllocationHandle handle))                                          \
  F(cuMemRetainAllocationHandle, cuMemRetainAllocationHandle, 11000,                                                   \
    (CUmemGenericAllocationHandle * handle, void *address))                                                            \
  F(cuMemAddressReserve, cuMemAddressReserve, 10020,                                                                   \
    (CUdeviceptr * pointer, size_t bytes, size_t alignment, CUdeviceptr hint, unsigned long long flags))               \
  F(cuMemAddressFree, cuMemAddressFree, 10020, (CUdeviceptr pointer, size_t bytes))                                    \
  F(cuMemMap, cuMemMap, 10020,                                                                                         \
    (CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags)) \
  F(cuMemUnmap, cuMemUnmap, 10020, (CUdeviceptr pointer, size_t bytes))                                                \
  F(cuMemSetAccess, cuMemSetAccess, 10020,                                                                             \
    (CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *access, size_t count))                                  \
  F(cuMemGetAllocationGranularity, cuMemGetAllocationGranularity, 10020,                                               \
    (size_t *bytes, const CUmemAllocationProp *properties, CUmemAllocationGranularity_flags option))                   \
  F(cuMemGetAllocationPropertiesFromHandle, cuMemGetAllocationPropertiesFromHandle, 10020,                             \
    (CUmemAllocationProp * properties, CUmemGenericAllocationHandle handle))                                           \
  F(cuMemExportToShareableHandle, cuMemExportToShareableHandle, 10020,                                                 \
    (void *shareable, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type, unsigned long long flags))  \
  F(cuMemImportFromShareableHandle, cuMemImportFromShareableHandle, 10020,                                             \
    (CUmemGenericAllocationHandle * handle, void *shareable, CUmemAllocationHandleType type))                          \
  /* Questions about an address */                                                                                     \
  F(cuPointerGetAttribute, cuPointerGetAttribute, 4000,                                                                \
    (void *value, CUpointer_attribute attribute, CUdeviceptr pointer))                                                 \
  F(cuPointerGetAttributes, cuPointerGetAttributes, 7000,                                                              \
    (unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr pointer))                             \
  F(cuPointerSetAttribute, cuPointerSetAttribute, 6000,                                                                \
    (const void *value, CUpointer_attribute attribute, CUdeviceptr pointer))                                           \
  F(cuMemGetAddressRange_v2, cuMemGetAddressRange, 3020, (CUdeviceptr * start, size_t *bytes, CUdeviceptr pointer))    \
  /* Graph nodes and graph memory */                                                                                   \
  F(cuGraphGetNodes, cuGraphGetNodes, 10000, (CUgraph graph, CUgraphNode * nodes, size_t *count))                      \
  F(cuGraphNodeGetType, cuGraphNodeGetType, 10000, (CUgraphNode node, CUgraphNodeType * type))                         \
  F(cuGraphMemAllocNodeGetParams, cuGraphMemAllocNodeGetParams, 11040,                                                 \
    (CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS * params))                                                           \
  F(cuGraphMemFreeNodeGetParams, cuGraphMemFreeNodeGetParams, 11040, (CUgraphNode node, CUdeviceptr * pointer))        \
  F(cuDeviceGetGraphMemAttribute, cuDeviceGetGraphMemAttribute, 11040,                                                 \
    (CUdevice device, CUgraphMem_attribute attribute, void *value))                                                    \
  F(cuDeviceGraphMemTrim, cuDeviceGraphMemTrim, 11040, (CUdevice device))                                              \
  /* Copies, memsets and pinned memory */                                                                              \
  CUDA_BLOCKING_COPIES(F, )                                                                                            \
  CUDA_STREAM_COPIES(S)                                                                                                \
  F(cuMemHostAlloc, cuMemHostAlloc, 2020, (void **memory, size_t bytes, unsigned flags))                               \
  F(cuMemFreeHost, cuMemFreeHost, 2000, (void *memory))                                                                \
  F(cuMemHostRegister_v2, cuMemHostRegister, 6050, (void *memory, size_t bytes, unsigned flags))                       \
  F(cuMemHostGetDevicePointer_v2, cuMemHostGetDevicePointer, 3020,                                                     \
    (CUdeviceptr * pointer, void *memory, unsigned flags))                                                             \
  F(cuMemHostUnregister, cuMemHostUnregister, 4000, (void *memory))                                                    \
  /* Sharing between processes */                                                                                      \
  F(cuIpcGetMemHandle, cuIpcGetMemHandle, 4010, (CUipcMemHandle * handle, CUdeviceptr pointer))                        \
  F(cuIpcOpenMemHandle_v2, cuIpcOpenMemHandle, 11000, (CUdeviceptr * pointer, CUipcMemHandle handle, unsigned flags))  \
  F(cuIpcCloseMemHandle, cuIpcCloseMemHandle, 4010, (CUdeviceptr pointer))                                             \
  S(cuStreamWriteValue32_v2, cuStreamWriteValue32, 11070,                                                              \
    (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags))                                             \
  S(cuStreamWaitValue32_v2, cuStreamWaitValue32, 11070,                                                                \
    (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags))                                             \
  /* Streams and events */                                                                                             \
  F(cuStreamCreate, cuStreamCreate, 2000, (CUstream * stream, unsigned flags))                                         \
  F(cuStreamDestroy_v2, cuStreamDestroy, 4000, (CUstream stream))                                                      \
  S(cuStreamGetCtx, cuStreamGetCtx, 9020, (CUstream stream, CUcontext * context))                                      \
  S(cuStreamSynchronize, cuStreamSynchronize, 2000, (CUstream stream))                                                 \
  S(cuStreamQuery, cuStreamQuery, 2000, (CUstream stream))                                                             \
  S(cuStreamWaitEvent, cuStreamWaitEvent, 3020, (CUstream stream, CUevent event, unsigned flags))                      \
  F(cuEventCreate, cuEventCreate, 2000, (CUevent * event, unsigned flags))                                             \
  F(cuEventDestroy_v2, cuEventDestroy, 4000, (CUevent event))                                                          \
  S(cuEventRecord, cuEventRecord, 2000, (CUevent event, CUstream stream))                                              \
  F(cuEventQuery, cuEventQuery, 2000, (CUevent event))                                                                 \
  F(cuEventSynchronize, cuEventSynchronize, 2000, (CUevent event))                                                     \
  F(cuEventElapsedTime, cuEventElapsedTime, 2000, (float *ms, CUevent start, CUevent end))                             \
  /* Modules and launches */                                                                                           \
  F(cuModuleLoadData, cuModuleLoadData, 2000, (CUmodule * module, const void *image))                                  \
  F(cuModuleUnload, cuModuleUnload, 2000, (CUmodule module))                                                           \
  F(cuModuleGetFunction, cuModuleGetFunction, 2000, (CUfunction * function, CUmodule module, const char *name))        \
  S(cuLaunchKernel, cuLaunchKernel, 4000,                                                                              \
    (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params, void **extra))                            \
  S(cuLaunchKernelEx, cuLaunchKernelEx, 11060,                                                                         \
    (const CUlaunchConfig *config, CUfunction function, void **params, void **extra))                                  \
  S(cuLaunchCooperativeKernel, cuLaunchCooperativeKernel, 9000,                                                        \
    (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params))                                          \
  /* Capture and executable graphs */                                                                                  \
  S(cuStreamBeginCapture_v2, cuStreamBeginCapture, 10010, (CUstream stream, CUstreamCaptureMode mode))                 \
  S(cuStreamEndCapture, cuStreamEndCapture, 10000, (CUstream stream, CUgraph * graph))                                 \
  S(cuStreamIsCapturing, cuStreamIsCapturing, 10000, (CUstream stream, CUstreamCaptureStatus * status))                \
  F(cuThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, 10010, (CUstreamCaptureMode * mode))         \
  F(cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, 11040,                                                   \
    (CUgraphExec * exec, CUgraph graph, unsigned long long flags))                                                     \
  S(cuGraphLaunch, cuGraphLaunch, 10000, (CUgraphExec exec, CUstream stream))                                          \
  F(cuGraphDestroy, cuGraphDestroy, 10000, (CUgraph graph))                                                            \
  F(cuGraphExecDestroy, cuGraphExecDestroy, 10000, (CUgraphExec exec))

/* Later forms of the functions above, with other parameters. The CPU driver implements these too, because a lookup at
 * their version must not return the earlier form. */
#define CUDA_LATER_FUNCTIONS(F)                                                                      \
  F(cuCtxGetDevice_v2, cuCtxGetDevice, 13000, (CUdevice * device, CUcontext context))                \
  F(cuCtxSynchronize_v2, cuCtxSynchronize, 13000, (CUcontext context))                               \
  F(cuCtxCreate_v3, cuCtxCreate, 11040,                                                              \
    (CUcontext * context, CUexecAffinityParam * params, int count, unsigned flags, CUdevice device)) \
  F(cuCtxCreate_v4, cuCtxCreate, 12050,                                                              \
    (CUcontext * context, CUctxCreateParams * params, unsigned flags, CUdevice device))

/* Green contexts, which need CUDA 12.5. The CPU driver implements these too. */
#define CUDA_GREEN_CONTEXT_FUNCTIONS(F, S)                                                \
  F(cuDeviceGetDevResource, cuDeviceGetDevResource, 12040,                                \
    (CUdevice device, CUdevResource * resource, CUdevResourceType type))                  \
  F(cuDevResourceGenerateDesc, cuDevResourceGenerateDesc, 12040,                          \
    (CUdevResourceDesc * description, CUdevResource * resources, unsigned count))         \
  F(cuGreenCtxCreate, cuGreenCtxCreate, 12040,                                            \
    (CUgreenCtx * green, CUdevResourceDesc description, CUdevice device, unsigned flags)) \
  F(cuGreenCtxDestroy, cuGreenCtxDestroy, 12040, (CUgreenCtx green))                      \
  F(cuCtxFromGreenCtx, cuCtxFromGreenCtx, 12040, (CUcontext * context, CUgreenCtx green)) \
  F(cuGreenCtxStreamCreate, cuGreenCtxStreamCreate, 12050,                                \
    (CUstream * stream, CUgreenCtx green, unsigned flags, int priority))                  \
  S(cuStreamGetCtx_v2, cuStreamGetCtx, 12050, (CUstream stream, CUcontext * context, CUgreenCtx * green))

/* The other functions that an interposer must hook or call. Of these, the CPU driver has the two tables above,
 * and the _ptds twins of its copies. */
#define CUDA_OTHER_FUNCTIONS(F, S)                                                                             \
  F(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease, 7000, (CUdevice device))                             \
  F(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset, 7000, (CUdevice device))                                 \
  CUDA_LATER_FUNCTIONS(F)                                                                                      \
  CUDA_GREEN_CONTEXT_FUNCTIONS(F, S)                                                                           \
  F(cuGraphInstantiate, cuGraphInstantiate, 10000,                                                             \
    (CUgraphExec * exec, CUgraph graph, CUgraphNode * failed, char *log, size_t size))                         \
  F(cuGraphInstantiate_v2, cuGraphInstantiate, 11000,                                                          \
    (CUgraphExec * exec, CUgraph graph, CUgraphNode * failed, char *log, size_t size))                         \
  S(cuGraphInstantiateWithParams, cuGraphInstantiateWithParams, 12000,                                         \
    (CUgraphExec * exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS * params))                               \
  S(cuStreamBeginCapture, cuStreamBeginCapture, 10000, (CUstream stream))                                      \
  S(cuStreamBeginCaptureToGraph, cuStreamBeginCaptureToGraph, 12030,                                           \
    (CUstream stream, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges, size_t count,     \
     CUstreamCaptureMode mode))                                                                                \
  CUDA_SWAP_FUNCTIONS(F, S)                                                                                    \
  CUDA_OTHER_COPIES(F, S)                                                                                      \
  F(cuLaunch, cuLaunch, 2000, (CUfunction function))                                                           \
  F(cuLaunchGrid, cuLaunchGrid, 2000, (CUfunction function, int width, int height))                            \
  F(cuLaunchGridAsync, cuLaunchGridAsync, 2000, (CUfunction function, int width, int height, CUstream stream)) \
  F(cuLaunchCooperativeKernelMultiDevice, cuLaunchCooperativeKernelMultiDevice, 9000,                          \
    (CUDA_LAUNCH_PARAMS * launches, unsigned count, unsigned flags))

#define CUDA_ALL_FUNCTIONS(F, S) CUDA_FUNCTIONS(F, S) CUDA_OTHER_FUNCTIONS(F, S)

/* A struct with a function pointer for each symbol. */
#define CUDA_POINTER(symbol, name, version, parameters) CUresult(*symbol) parameters;
#define CUDA_POINTER_TWINS(symbol, name, version, parameters) \
  CUresult(*symbol) parameters;                               \
  CUresult(*symbol##_ptsz) parameters;

#ifndef CUDA_VERSION /* cuda.h's macros would give some members the same name */
struct cuda_driver {
  CUDA_ALL_FUNCTIONS(CUDA_POINTER, CUDA_POINTER_TWINS)
};
#endif

/* Prototypes, for the libraries that export these symbols: CUDA_FUNCTIONS(CUDA_EXPORT, CUDA_EXPORT_TWINS). */
#define CUDA_EXPORT(symbol, name, version, parameters) \
  __attribute__((visibility("default"))) CUresult symbol parameters;
#define CUDA_EXPORT_TWINS(symbol, name, version, parameters) \
  CUDA_EXPORT(symbol, name, version, parameters)             \
  CUDA_EXPORT(symbol##_ptsz, name, version, parameters)

#endif
