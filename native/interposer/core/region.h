/* A region is a file that a job's processes map in order to share their use of GPUs (job.h).
 *
 * Any process may be killed or stopped at any instruction. So a region has no lock, no running total and no
 * initialisation: a file of zeroes is valid, and each process writes only its own slot. A process owns slot N by
 * holding a record lock on byte N of the file. The kernel drops that lock at death or exec, and a forked child does
 * not inherit it.
 *
 * The layout is a stored format: files made by earlier releases must keep opening. */
#ifndef GORUN_REGION_H
#define GORUN_REGION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define REGION_GPUS 32
#define REGION_SLOTS 4352
#define NO_SLOT (-1)

/* All that is shared about one physical GPU. The arrays are by slot. Times are CLOCK_MONOTONIC nanoseconds. */
struct shared_gpu {
  _Atomic uint64_t memory_bytes[REGION_SLOTS]; /* counted against the memory limit */
  _Atomic int64_t busy_until[REGION_SLOTS];    /* a lease (compute/policy/lease.h): it has work in flight */
  _Atomic int64_t unused[REGION_SLOTS];
  _Atomic int64_t earned_at; /* see struct budget, in compute/policy/budget.h */
  _Atomic int64_t paused_since;
};

struct region_file {
  _Atomic uint64_t magic;
  _Atomic uint32_t slots_used;            /* no slot from this one on was ever taken */
  _Atomic uint64_t gpu_keys[REGION_GPUS]; /* hashes of UUIDs, claimed in order; 0 is unclaimed */
  struct shared_gpu gpus[REGION_GPUS];
};

/* One process's view of a region. Initialise it with REGION_INITIALIZER. */
struct region {
  struct region_file *file; /* null until opened; never unmapped */
  int fd;
  int slot;             /* NO_SLOT until joined */
  const char *variable; /* the environment variable that chooses the path, for messages */
};

#define REGION_INITIALIZER(path_variable) {.slot = NO_SLOT, .variable = (path_variable)}

/* The functions below log why they fail. The caller serialises calls for one region, except to region_gpu. */

/* Maps the file, creating it if need be. Does nothing if the region is open. */
bool region_open(struct region *region, const char *path);

/* Opens the region and takes a free slot. Does nothing if this process has one. */
bool region_join(struct region *region, const char *path);

/* Gives up the parent's slot in a forked child, which keeps the mapping. */
void region_leave_after_fork(struct region *region);

/* Returns the record of the GPU with this UUID, claiming one if it is new. Returns null if the region is full. */
struct shared_gpu *region_gpu(const struct region *region, const char *uuid);

/* Clears the memory counted in the slots of processes that have died. */
void region_reap(const struct region *region);

/* Returns how many slots a reader must scan. The file is untrusted, so the count is clamped. */
static inline unsigned region_slots_used(const struct region *region) {
  unsigned used = region->file->slots_used;
  return used < REGION_SLOTS ? used : REGION_SLOTS;
}

/* Returns how many GPU records have been claimed. */
static inline int region_gpus_used(const struct region *region) {
  int used = 0;
  while (used < REGION_GPUS && region->file->gpu_keys[used] != 0) {
    used++;
  }
  return used;
}

#endif
