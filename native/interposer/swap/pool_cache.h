/* Stream-ordered allocation that can move. The driver's pools cannot, so this stands in for the large allocations of
 * each device's default pool.
 *
 * A freed block is cached, with an event that marks the end of its use. The same stream may have it again at once, and
 * any other once that event has passed. The caller relaxes the capture mode. */
#ifndef GORUN_SWAP_POOL_CACHE_H
#define GORUN_SWAP_POOL_CACHE_H

#include "../core/gpu.h"

/* As the pool's attributes of the same names. */
struct pool_figures {
  uint64_t reserved_bytes;
  uint64_t reserved_high;
  uint64_t used_bytes;
  uint64_t used_high;
};

CUresult pool_cache_allocate(CUdevice device, size_t bytes, CUstream stream, CUdeviceptr *pointer);

/* Reports whether an address is that of a block in use. */
bool pool_cache_owns(CUdeviceptr pointer);

/* Frees a block once the stream's work has ended. */
CUresult pool_cache_free(CUdeviceptr pointer, CUstream stream);

/* Frees one that no work is using. */
void pool_cache_free_idle(CUdeviceptr pointer);

/* Gives back cached blocks whose use has ended, until no more than so much is reserved. Returns true if it gave any. */
bool pool_cache_trim(CUdevice device, uint64_t keep_bytes);

/* Like pool_cache_trim to 0, but first waits a bounded time for the blocks that are still in use. */
bool pool_cache_empty(CUdevice device);

/* Forgets the events of a context that has been destroyed. */
void pool_cache_forget_context(CUcontext context);

struct pool_figures pool_cache_figures(CUdevice device);

/* Resets a high-water mark, given as the pool's attribute. */
void pool_cache_reset_high(CUdevice device, CUmemPool_attribute attribute);

#endif
