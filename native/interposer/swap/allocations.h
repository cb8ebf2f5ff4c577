/* Plain allocations that can move. Each is a reserved range of addresses with a row of chunks mapped in it. */
#ifndef GORUN_SWAP_ALLOCATIONS_H
#define GORUN_SWAP_ALLOCATIONS_H

#include "chunks.h"

enum allocation_origin {
  ORIGIN_PLAIN,
  ORIGIN_POOL,
  ORIGIN_IMPORT, /* another process's, opened through ipc.h */
};

/* chunks_lock guards the flags and the link. The rest never changes. */
struct swap_allocation {
  CUdeviceptr start;
  size_t bytes; /* as they were asked for; whole pages are mapped */
  size_t chunk_bytes;
  CUdevice device;
  CUcontext owner; /* it is freed with this; null for a pool's, which outlives its context */
  enum allocation_origin origin;
  uint64_t id; /* never reused in the process */

  bool is_exported;
  bool syncs_memops; /* CU_POINTER_ATTRIBUTE_SYNC_MEMOPS */
  bool is_freed;
  LIST_ENTRY(swap_allocation) link;
};

/* Supplies the physical memory of an allocation's next chunk. */
typedef CUresult chunk_source(void *argument, size_t bytes, CUmemGenericAllocationHandle *handle);

/* Makes an allocation like `wanted`, in which the caller has set bytes, chunk_bytes, device, owner and origin. */
CUresult swap_allocation_build(struct swap_allocation wanted, chunk_source *source, void *argument,
                               CUdeviceptr *pointer);

/* Makes an allocation of new memory, having other jobs make room if need be. */
CUresult swap_allocation_create(CUdevice device, size_t bytes, CUcontext owner, enum allocation_origin origin,
                                CUdeviceptr *pointer);

/* Returns the allocation that contains an address, or null. */
struct swap_allocation *swap_allocation_find_locked(CUdeviceptr address);

/* Copies out the allocation that contains an address. Returns false if there is none. */
bool swap_allocation_read(CUdeviceptr address, struct swap_allocation *copy);

/* Frees the allocation that begins at an address, once the queued work has ended. During a capture that cannot be
 * waited for, so it is left for swap_allocations_release_freed. Returns false if there is no such allocation. */
bool swap_allocation_free(CUdeviceptr start);

/* Frees one at once, which the caller knows that no work is using. */
void swap_allocation_free_idle(CUdeviceptr start);

/* Finishes the frees that were put off. Returns true if there were any. */
bool swap_allocations_release_freed(void);

/* Frees all that a destroyed context owned. */
void swap_allocations_forget_context(CUcontext context);

/* Lets a peer use a device's allocations, those to come included. The caller is inside the gate. */
void swap_allocations_allow_peer(CUdevice device, CUdevice peer);

#endif
