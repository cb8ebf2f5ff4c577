/* The driver functions that only swap hooks, as rows of the table in cuda_functions.h. */
#ifndef GORUN_SWAP_FUNCTIONS_H
#define GORUN_SWAP_FUNCTIONS_H

/* The parameters with which every call that adds a node to a graph begins. */
#define CUDA_NEW_NODE CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count

#define CUDA_SWAP_FUNCTIONS(F, S)                                                                                     \
  /* Sharing memory */                                                                                                \
  F(cuCtxEnablePeerAccess, cuCtxEnablePeerAccess, 4000, (CUcontext peer_context, unsigned flags))                     \
  F(cuMemPoolSetAccess, cuMemPoolSetAccess, 11020, (CUmemoryPool pool, const CUmemAccessDesc *access, size_t count))  \
  F(cuMemGetAccess, cuMemGetAccess, 10020,                                                                            \
    (unsigned long long *flags, const CUmemLocation *location, CUdeviceptr pointer))                                  \
  F(cuMemGetHandleForAddressRange, cuMemGetHandleForAddressRange, 11070,                                              \
    (void *handle, CUdeviceptr start, size_t bytes, CUmemRangeHandleType type, unsigned long long flags))             \
  F(cuMulticastBindMem, cuMulticastBindMem, 12010,                                                                    \
    (CUmemGenericAllocationHandle group, size_t group_offset, CUmemGenericAllocationHandle handle, size_t offset,     \
     size_t bytes, unsigned long long flags))                                                                         \
  F(cuMulticastBindMem_v2, cuMulticastBindMem, 13010,                                                                 \
    (CUmemGenericAllocationHandle group, CUdevice device, size_t group_offset, CUmemGenericAllocationHandle handle,   \
     size_t offset, size_t bytes, unsigned long long flags))                                                          \
  F(cuMulticastBindAddr, cuMulticastBindAddr, 12010,                                                                  \
    (CUmemGenericAllocationHandle group, size_t group_offset, CUdeviceptr start, size_t bytes,                        \
     unsigned long long flags))                                                                                       \
  F(cuMulticastBindAddr_v2, cuMulticastBindAddr, 13010,                                                               \
    (CUmemGenericAllocationHandle group, CUdevice device, size_t group_offset, CUdeviceptr start, size_t bytes,       \
     unsigned long long flags))                                                                                       \
  /* Other work on a stream */                                                                                        \
  S(cuStreamWriteValue32, cuStreamWriteValue32, 8000,                                                                 \
    (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags))                                            \
  S(cuStreamWaitValue32, cuStreamWaitValue32, 8000,                                                                   \
    (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags))                                            \
  S(cuStreamWriteValue64, cuStreamWriteValue64, 9000,                                                                 \
    (CUstream stream, CUdeviceptr cell, cuuint64_t value, unsigned flags))                                            \
  S(cuStreamWaitValue64, cuStreamWaitValue64, 9000,                                                                   \
    (CUstream stream, CUdeviceptr cell, cuuint64_t value, unsigned flags))                                            \
  S(cuStreamBatchMemOp, cuStreamBatchMemOp, 8000,                                                                     \
    (CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, unsigned flags))                          \
  S(cuStreamWriteValue64_v2, cuStreamWriteValue64, 11070,                                                             \
    (CUstream stream, CUdeviceptr cell, cuuint64_t value, unsigned flags))                                            \
  S(cuStreamWaitValue64_v2, cuStreamWaitValue64, 11070,                                                               \
    (CUstream stream, CUdeviceptr cell, cuuint64_t value, unsigned flags))                                            \
  S(cuStreamBatchMemOp_v2, cuStreamBatchMemOp, 11070,                                                                 \
    (CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, unsigned flags))                          \
  S(cuMemBatchDecompressAsync, cuMemBatchDecompressAsync, 12060,                                                      \
    (CUmemDecompressParams * params, size_t count, unsigned flags, size_t *failed, CUstream stream))                  \
  S(cuGraphUpload, cuGraphUpload, 11010, (CUgraphExec exec, CUstream stream))                                         \
  /* Graph nodes and textures, which are given addresses */                                                           \
  F(cuGraphAddMemcpyNode, cuGraphAddMemcpyNode, 10000, (CUDA_NEW_NODE, const CUDA_MEMCPY3D *copy, CUcontext context)) \
  F(cuGraphAddMemsetNode, cuGraphAddMemsetNode, 10000,                                                                \
    (CUDA_NEW_NODE, const CUDA_MEMSET_NODE_PARAMS *params, CUcontext context))                                        \
  F(cuGraphAddNode, cuGraphAddNode, 12020, (CUDA_NEW_NODE, CUgraphNodeParams * params))                               \
  F(cuGraphAddNode_v2, cuGraphAddNode, 12030,                                                                         \
    (CUgraphNode * node, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges, size_t count,         \
     CUgraphNodeParams *params))                                                                                      \
  F(cuGraphMemcpyNodeSetParams, cuGraphMemcpyNodeSetParams, 10000, (CUgraphNode node, const CUDA_MEMCPY3D *copy))     \
  F(cuGraphMemsetNodeSetParams, cuGraphMemsetNodeSetParams, 10000,                                                    \
    (CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *params))                                                        \
  F(cuGraphNodeSetParams, cuGraphNodeSetParams, 12020, (CUgraphNode node, CUgraphNodeParams * params))                \
  F(cuGraphExecMemcpyNodeSetParams, cuGraphExecMemcpyNodeSetParams, 10020,                                            \
    (CUgraphExec exec, CUgraphNode node, const CUDA_MEMCPY3D *copy, CUcontext context))                               \
  F(cuGraphExecMemsetNodeSetParams, cuGraphExecMemsetNodeSetParams, 10020,                                            \
    (CUgraphExec exec, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *params, CUcontext context))                   \
  F(cuGraphExecNodeSetParams, cuGraphExecNodeSetParams, 12020,                                                        \
    (CUgraphExec exec, CUgraphNode node, CUgraphNodeParams * params))                                                 \
  F(cuGraphExecUpdate_v2, cuGraphExecUpdate, 12000,                                                                   \
    (CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResultInfo * result))                                          \
  F(cuTexObjectCreate, cuTexObjectCreate, 5000,                                                                       \
    (CUtexObject * texture, const CUDA_RESOURCE_DESC *resource, const CUDA_TEXTURE_DESC *sampling,                    \
     const CUDA_RESOURCE_VIEW_DESC *view))                                                                            \
  /* Code and limits, for which the driver takes memory */                                                            \
  F(cuModuleLoad, cuModuleLoad, 2000, (CUmodule * module, const char *path))                                          \
  F(cuModuleLoadDataEx, cuModuleLoadDataEx, 2010,                                                                     \
    (CUmodule * module, const void *image, unsigned count, CUjit_option *options, void **values))                     \
  F(cuModuleLoadFatBinary, cuModuleLoadFatBinary, 2000, (CUmodule * module, const void *image))                       \
  F(cuLibraryGetModule, cuLibraryGetModule, 12000, (CUmodule * module, CUlibrary library))                            \
  F(cuKernelGetFunction, cuKernelGetFunction, 12000, (CUfunction * function, CUkernel kernel))                        \
  F(cuFuncLoad, cuFuncLoad, 12040, (CUfunction function))                                                             \
  F(cuCtxSetLimit, cuCtxSetLimit, 3010, (CUlimit limit, size_t value))

#endif
