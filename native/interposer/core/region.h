/* A region is a file that a job's processes map in order to share their use of GPUs (job.h).
 *
 * Any process may be killed or stopped at any instruction. So a region has no lock, no running total and no
 * initialisation: a file of zeroes is valid, and each process writes only its own slot. A process owns slot N by
 * holding a lock on byte N of the file. A mapping holds that lock, and not a descriptor, so the program cannot lose it
 * by closing files. The kernel drops it at death or exec, and a forked child does not inherit it.
 *
 * The layout is a stored format: files made by earlier releases must keep opening. */
#ifndef GORUN_REGION_H
#define GORUN_REGION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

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
  _Atomic uint32_t epoch;                 /* chosen when the file is new; 0 tells its users to open the path again */
  _Atomic uint64_t gpu_keys[REGION_GPUS]; /* hashes of UUIDs, claimed in order; 0 is unclaimed */
  struct shared_gpu gpus[REGION_GPUS];
};

/* One process's view of a region. At first its slot is NO_SLOT, and the rest is zero. */
struct region {
  struct region_file *file; /* null until opened; the address then never changes */
  atomic_int slot;          /* NO_SLOT until joined */
  void *slot_lock;          /* the mapping that holds the slot's lock */

  /* The file, as it was when it was opened. */
  dev_t device;
  ino_t inode;
  uint32_t epoch;
};

/* The caller serialises the calls below. */

/* Maps the file, creating it if need be, in place of the one that was mapped. With takes_slot, it also takes a free
 * slot there. Returns null, or a description of the problem, and then nothing has changed. */
const char *region_open(struct region *region, const char *path, bool takes_slot);

/* Reports whether the path still leads to the mapped file, and that has kept its content. */
bool region_is_in_place(const struct region *region, const char *path);

/* Gives up the parent's slot in a forked child, which keeps the mapping. */
void region_leave_after_fork(struct region *region);

/* Returns a hash of a GPU's UUID. */
uint64_t region_gpu_key(const char *uuid);

/* Returns the record of the GPU with this UUID, claiming one if it is new. Returns null if the region is full. */
struct shared_gpu *region_gpu(const struct region *region, const char *uuid);

/* Clears the memory counted in the slots of processes that have died. */
void region_reap(const struct region *region, const char *path);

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
