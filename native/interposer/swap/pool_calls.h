/* Swap's forms of the calls on memory pools. A default pool's large allocations come from pool_cache.h. */
#ifndef GORUN_SWAP_POOL_CALLS_H
#define GORUN_SWAP_POOL_CALLS_H

#include "../core/gpu.h"

CUresult swap_cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream);
CUresult swap_cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream);
CUresult swap_cuMemPoolTrimTo(CUmemoryPool pool, size_t keep_bytes);
CUresult swap_cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value);
CUresult swap_cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value);
CUresult swap_cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *access, size_t count);

#endif
