/* The allocations that belong to a context: those of cuMemAlloc and its relatives. Pools keep their own. */
#ifndef GORUN_CPUDRIVER_ALLOCATION_H
#define GORUN_CPUDRIVER_ALLOCATION_H

#include <stdbool.h>

#include "region.h"

/* Allocates device memory in the current context. */
CUresult allocation_create(CUdeviceptr *pointer, size_t bytes);

/* Allocates managed memory in the current context. It stays on the host, and takes none of the device's capacity. */
CUresult allocation_create_managed(CUdeviceptr *pointer, size_t bytes);

/* Frees an allocation at once. Returns false if the pointer is not one. */
bool allocation_free(CUdeviceptr pointer);

/* Frees every allocation of a context. Needs the driver lock. */
void allocation_free_all(CUcontext context);

/* Finds the allocation that includes an address. Needs the driver lock. */
bool allocation_find(CUdeviceptr address, struct region *region);

/* Moves an allocation into a file that other processes can map, and gives the file's descriptor and size. The
 * descriptor still belongs to the allocation. Only an allocation of more than 1 MiB can be exported, and nothing may
 * write to it during the call. */
CUresult allocation_export(CUdeviceptr pointer, int *fd, uint64_t *bytes);

#endif
