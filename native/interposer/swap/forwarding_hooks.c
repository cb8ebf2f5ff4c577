/* The calls that only swap needs to see, and that it passes on to its own form or to the driver. Launches and copies
 * pass the gate in compute/admission.h, and allocations come here from memory/. */
#include "swap.h"

/* The remaining arguments of these are the wrapper's parameter list, and the same names to pass on. */
#define DEFINE_SWAPPABLE(symbol, parameters, ...) \
  CUresult symbol parameters {                    \
    return SWAPPABLE(symbol, __VA_ARGS__);        \
  }

#define DEFINE_WHILE_RESIDENT(symbol, parameters, ...) \
  CUresult symbol parameters {                         \
    return WHILE_RESIDENT(REAL(symbol, __VA_ARGS__));  \
  }

#define DEFINE_WHILE_RESIDENT_TWINS(symbol, ...) \
  DEFINE_WHILE_RESIDENT(symbol, __VA_ARGS__)     \
  DEFINE_WHILE_RESIDENT(symbol##_ptsz, __VA_ARGS__)

#define DEFINE_WITH_ROOM(symbol, parameters, ...)              \
  CUresult symbol parameters {                                 \
    return WITH_ROOM(NO_DEVICE, 0, REAL(symbol, __VA_ARGS__)); \
  }

// clang-format off

/* Pools and handles. */
DEFINE_SWAPPABLE(cuMemPoolTrimTo, (CUmemoryPool pool, size_t keep), pool, keep)
DEFINE_SWAPPABLE(cuMemPoolGetAttribute, (CUmemoryPool pool, CUmemPool_attribute attribute, void *value),
    pool, attribute, value)
DEFINE_SWAPPABLE(cuMemPoolSetAttribute, (CUmemoryPool pool, CUmemPool_attribute attribute, void *value),
    pool, attribute, value)
DEFINE_SWAPPABLE(cuMemPoolSetAccess, (CUmemoryPool pool, const CUmemAccessDesc *access, size_t count),
    pool, access, count)
DEFINE_SWAPPABLE(cuMemSetAccess, (CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *access, size_t count),
    pointer, bytes, access, count)
DEFINE_SWAPPABLE(cuMemGetAllocationPropertiesFromHandle,
    (CUmemAllocationProp *properties, CUmemGenericAllocationHandle handle),
    properties, handle)

/* Work that the scheduler does not time. */
DEFINE_WHILE_RESIDENT_TWINS(cuStreamWriteValue32,
    (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags),
    stream, cell, value, flags)
DEFINE_WHILE_RESIDENT_TWINS(cuStreamWaitValue32,
    (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags),
    stream, cell, value, flags)
DEFINE_WHILE_RESIDENT_TWINS(cuStreamWriteValue64,
    (CUstream stream, CUdeviceptr cell, cuuint64_t value, unsigned flags),
    stream, cell, value, flags)
DEFINE_WHILE_RESIDENT_TWINS(cuStreamWaitValue64,
    (CUstream stream, CUdeviceptr cell, cuuint64_t value, unsigned flags),
    stream, cell, value, flags)
DEFINE_WHILE_RESIDENT_TWINS(cuStreamBatchMemOp,
    (CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, unsigned flags),
    stream, count, operations, flags)
DEFINE_WHILE_RESIDENT_TWINS(cuStreamWriteValue32_v2,
    (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags),
    stream, cell, value, flags)
DEFINE_WHILE_RESIDENT_TWINS(cuStreamWriteValue64_v2,
    (CUstream stream, CUdeviceptr cell, cuuint64_t value, unsigned flags),
    stream, cell, value, flags)
DEFINE_WHILE_RESIDENT_TWINS(cuStreamWaitValue64_v2,
    (CUstream stream, CUdeviceptr cell, cuuint64_t value, unsigned flags),
    stream, cell, value, flags)
DEFINE_WHILE_RESIDENT_TWINS(cuStreamBatchMemOp_v2,
    (CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, unsigned flags),
    stream, count, operations, flags)
DEFINE_WHILE_RESIDENT_TWINS(cuMemBatchDecompressAsync,
    (CUmemDecompressParams *params, size_t count, unsigned flags, size_t *failed, CUstream stream),
    params, count, flags, failed, stream)
DEFINE_WHILE_RESIDENT_TWINS(cuGraphUpload, (CUgraphExec exec, CUstream stream), exec, stream)

/* Calls that look up the memory at an address. */
DEFINE_WHILE_RESIDENT(cuGraphAddMemcpyNode, (CUDA_NEW_NODE, const CUDA_MEMCPY3D *copy, CUcontext context),
    node, graph, after, count, copy, context)
DEFINE_WHILE_RESIDENT(cuGraphAddMemsetNode, (CUDA_NEW_NODE, const CUDA_MEMSET_NODE_PARAMS *params, CUcontext context),
    node, graph, after, count, params, context)
DEFINE_WHILE_RESIDENT(cuGraphAddNode, (CUDA_NEW_NODE, CUgraphNodeParams *params), node, graph, after, count, params)
DEFINE_WHILE_RESIDENT(cuGraphAddNode_v2,
    (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges, size_t count,
     CUgraphNodeParams *params),
    node, graph, after, edges, count, params)
DEFINE_WHILE_RESIDENT(cuGraphMemcpyNodeSetParams, (CUgraphNode node, const CUDA_MEMCPY3D *copy), node, copy)
DEFINE_WHILE_RESIDENT(cuGraphMemsetNodeSetParams, (CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *params),
    node, params)
DEFINE_WHILE_RESIDENT(cuGraphNodeSetParams, (CUgraphNode node, CUgraphNodeParams *params), node, params)
DEFINE_WHILE_RESIDENT(cuGraphExecMemcpyNodeSetParams,
    (CUgraphExec exec, CUgraphNode node, const CUDA_MEMCPY3D *copy, CUcontext context),
    exec, node, copy, context)
DEFINE_WHILE_RESIDENT(cuGraphExecMemsetNodeSetParams,
    (CUgraphExec exec, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *params, CUcontext context),
    exec, node, params, context)
DEFINE_WHILE_RESIDENT(cuGraphExecNodeSetParams, (CUgraphExec exec, CUgraphNode node, CUgraphNodeParams *params),
    exec, node, params)
DEFINE_WHILE_RESIDENT(cuGraphExecUpdate_v2, (CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResultInfo *result),
    exec, graph, result)
DEFINE_WHILE_RESIDENT(cuTexObjectCreate,
    (CUtexObject *texture, const CUDA_RESOURCE_DESC *resource, const CUDA_TEXTURE_DESC *sampling,
     const CUDA_RESOURCE_VIEW_DESC *view),
    texture, resource, sampling, view)
DEFINE_WHILE_RESIDENT(cuMemGetAccess, (unsigned long long *flags, const CUmemLocation *location, CUdeviceptr pointer),
    flags, location, pointer)

/* Calls for which the driver takes memory of its own: code, stacks and the device's heap. */
DEFINE_WITH_ROOM(cuModuleLoad, (CUmodule *module, const char *path), module, path)
DEFINE_WITH_ROOM(cuModuleLoadData, (CUmodule *module, const void *image), module, image)
DEFINE_WITH_ROOM(cuModuleLoadDataEx,
    (CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values),
    module, image, count, options, values)
DEFINE_WITH_ROOM(cuModuleLoadFatBinary, (CUmodule *module, const void *image), module, image)
DEFINE_WITH_ROOM(cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name), function, module, name)
DEFINE_WITH_ROOM(cuLibraryGetModule, (CUmodule *module, CUlibrary library), module, library)
DEFINE_WITH_ROOM(cuKernelGetFunction, (CUfunction *function, CUkernel kernel), function, kernel)
DEFINE_WITH_ROOM(cuFuncLoad, (CUfunction function), function)
DEFINE_WITH_ROOM(cuCtxSetLimit, (CUlimit limit, size_t value), limit, value)
// clang-format on
