/* The pools of stream-ordered allocation. A pool counts for all that it has reserved, used or not, because other jobs
 * cannot have that memory. */
#ifndef GORUN_POOLS_H
#define GORUN_POOLS_H

#include "account.h"

/* Records a pool that the driver has created on a device, which is NO_DEVICE if the pool is not to be counted. */
void pools_add(CUmemoryPool pool, CUdevice device);

/* Destroys a pool. *freed_on is the GPU whose count fell, or null. */
CUresult pools_destroy(CUmemoryPool pool, const struct gpu **freed_on);

/* Tries once to allocate from a pool. *refused_on is the GPU whose limit had no room, or null if the limit was not
 * what decided the result. */
CUresult pools_try_allocate(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream,
                            const struct gpu **refused_on);

/* Counts what the GPU's pools have reserved now. With trim, they first return what they do not use. */
void pools_refresh(const struct gpu *gpu, bool trim);

#endif
