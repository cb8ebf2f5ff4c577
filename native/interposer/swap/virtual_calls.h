/* Swap's forms of the virtual-memory API. A program's physical memory on a device becomes one chunk. */
#ifndef GORUN_SWAP_VIRTUAL_CALLS_H
#define GORUN_SWAP_VIRTUAL_CALLS_H

#include "../core/gpu.h"

CUresult swap_cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                          unsigned long long flags);
CUresult swap_cuMemRelease(CUmemGenericAllocationHandle handle);
CUresult swap_cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address);
CUresult swap_cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                       unsigned long long flags);
CUresult swap_cuMemUnmap(CUdeviceptr pointer, size_t bytes);
CUresult swap_cuMemSetAccess(CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *access, size_t count);
CUresult swap_cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                     CUmemGenericAllocationHandle handle);

/* Keeps a handle's memory on the GPU for good, and replaces the handle with the driver's own. */
CUresult swap_fix_handle(CUmemGenericAllocationHandle *handle);

/* Keeps the memory in a range of addresses on the GPU for good. */
CUresult swap_fix_range(CUdeviceptr start, size_t bytes);

#endif
