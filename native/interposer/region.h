/* A file that processes map in order to share their use of GPUs.
 *
 * Any process may be killed or stopped at any instruction, so the region has no lock, no total and
 * no initialisation: a file of zeroes is valid, and each process writes only its own slot. A process
 * owns a slot by holding an fcntl lock on that byte of the file. The kernel drops the lock at death
 * or exec, and a forked child does not inherit it. */
#ifndef GORUN_REGION_H
#define GORUN_REGION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
  REGION_GPUS = 32,
  REGION_SLOTS = 4352
};

/* All that is shared about one physical GPU. Times are CLOCK_MONOTONIC nanoseconds. */
struct shared_gpu {
  _Atomic uint64_t bytes[REGION_SLOTS];
  _Atomic int64_t busy_until[REGION_SLOTS]; /* a lease, renewed while the process has work in flight */
  _Atomic int64_t busy_since[REGION_SLOTS]; /* when it last had none */
  _Atomic int64_t paid_until;               /* when the job will have earned the GPU time it has used */
  _Atomic int64_t held_since;               /* when its launches were stopped for that; 0 if they go on */
};

struct region_file {
  _Atomic uint64_t magic;
  _Atomic uint32_t slots_used;            /* no slot from here on was ever taken */
  _Atomic uint64_t gpu_keys[REGION_GPUS]; /* hashes of UUIDs, claimed in order */
  struct shared_gpu gpus[REGION_GPUS];
};

struct region {
  struct region_file *file; /* null until opened; never unmapped */
  int fd;
  int slot; /* -1 until joined */
};

/* These three log why they fail. The caller serialises the first two. */
bool region_open(struct region *region, const char *path);
bool region_join(struct region *region, const char *path);
struct shared_gpu *region_gpu(const struct region *region, const char *uuid);

/* Clears the slots of processes that have died. */
void region_reap(const struct region *region);

static inline unsigned region_slots(const struct region *region) {
  unsigned used = region->file->slots_used;
  return used < REGION_SLOTS ? used : REGION_SLOTS;
}

#endif
