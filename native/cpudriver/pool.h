/* Memory pools. As on a GPU, a pool reserves the device's capacity in chunks, and keeps it after a free until the
 * next synchronisation. Each allocation's host memory is a separate block of the heap. */
#ifndef GORUN_CPUDRIVER_POOL_H
#define GORUN_CPUDRIVER_POOL_H

#include <stdbool.h>

#include "region.h"

/* Allocates from a pool, which grows if it must. `bytes` must be a multiple of CAPACITY_ALIGNMENT_BYTES. */
CUresult pool_allocate(CUmemoryPool pool, CUdeviceptr *pointer, size_t bytes);

/* Returns an allocation's bytes to its pool. The caller frees the host memory, once no queued work uses it.
 * Returns false if the pointer did not come from a pool. */
bool pool_give_back(CUdeviceptr pointer);

/* Finds the allocation that includes an address. Needs the driver lock. */
bool pool_find(CUdeviceptr address, struct region *region);

/* Shrinks every pool to its release threshold, as a synchronisation does. */
void pool_trim_all(void);

#endif
