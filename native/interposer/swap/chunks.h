/* Chunks, the pieces of physical memory that can move, and the addresses at which they are mapped.
 *
 * A chunk is on the GPU or in host memory. Its mappings are kept either way, and are made again when it comes back. The
 * driver's handle changes then, so a program that creates physical memory itself is given the chunk's address as one.
 *
 * A new chunk is its maker's alone until chunk_publish_locked. After that, chunks_lock guards it. The mover holds that
 * lock for a whole move. Nobody else holds it across a driver call, which may wait for the GPU. */
#ifndef GORUN_SWAP_CHUNKS_H
#define GORUN_SWAP_CHUNKS_H

#include <sys/queue.h>

#include "../core/gpu.h"
#include "../core/lock.h"
#include "host_store.h"

struct swap_allocation;

struct mapping {
  CUdeviceptr start;
  size_t bytes;
  uint32_t readers; /* one bit for each device that has access */
  uint32_t writers;
  struct chunk *chunk;
  struct swap_allocation *allocation; /* null if the program mapped it itself */
  LIST_ENTRY(mapping) link;
};

enum chunk_state {
  CHUNK_MOVABLE, /* on the GPU */
  CHUNK_SWAPPED,
  CHUNK_FIXED,    /* on the GPU for good, since someone who cannot be paused may use it */
  CHUNK_IMPORTED, /* another process's */
};

struct chunk {
  CUmemAllocationProp properties;
  size_t bytes;
  enum chunk_state state;
  CUmemGenericAllocationHandle handle; /* the driver's, unless it is swapped */
  struct host_block host;

  int references; /* one for each mapping, and one for each time that the program holds it as a handle */
  LIST_HEAD(, mapping) mappings;
  TAILQ_ENTRY(chunk) link;

  /* While the mover has it. */
  CUdeviceptr scratch; /* where it is mapped for the copy, if none of its own mappings will do; else 0 */
  uint64_t last_block;
  struct chunk *next_in_flight;
};

TAILQ_HEAD(chunk_list, chunk);

#pragma GCC visibility push(hidden)

extern struct lock chunks_lock;

/* The published chunks, oldest first. */
extern struct chunk_list chunks;

#pragma GCC visibility pop

static inline CUdevice chunk_device(const struct chunk *chunk) {
  return chunk->properties.location.id;
}

/* Wraps a handle of the driver's in a chunk that has one reference. On failure it releases the handle. */
struct chunk *chunk_new(CUmemGenericAllocationHandle handle, size_t bytes, const CUmemAllocationProp *properties);

/* Lists the chunk, and counts it in core/swapped.h. */
void chunk_publish_locked(struct chunk *chunk);

void chunk_set_state_locked(struct chunk *chunk, enum chunk_state state);

/* Drops a reference to a published chunk, and frees it with the last. */
void chunk_drop(struct chunk *chunk);

/* Records a mapping that the driver has made, with a reference to its chunk. Returns null if the host is out of
 * memory. */
struct mapping *mapping_add_locked(struct chunk *chunk, CUdeviceptr start, size_t bytes);

/* Returns the lowest mapping that overlaps a range, or null. */
struct mapping *mapping_find_locked(CUdeviceptr start, size_t bytes);

/* Returns the mapping after this one that begins below `end`, or null. */
struct mapping *mapping_next_locked(const struct mapping *mapping, CUdeviceptr end);

/* Notes access that the driver has granted or withdrawn. */
void mapping_note_access_locked(struct mapping *mapping, const CUmemAccessDesc *access, size_t count);

/* Tells the driver the access that has been noted. */
CUresult mapping_apply_access(const struct mapping *mapping);

/* Unmaps the mapping that begins at this address, and drops its reference. No work may be using it. */
CUresult mapping_remove(CUdeviceptr start);

/* Reports whether an address belongs to a chunk. */
bool chunks_have_address(CUdeviceptr address);

#endif
