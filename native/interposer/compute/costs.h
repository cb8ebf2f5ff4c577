/* This process's table of how long each kind of work takes (policy/estimate.h).
 *
 * It is a cache with one place for each key. Work that loses its place is timed again. */
#ifndef GORUN_COSTS_H
#define GORUN_COSTS_H

#include <stdatomic.h>

#include "policy/estimate.h"

#define COSTS_INDEX_BITS 12

/* The part of an estimate that the launch path reads, without a lock. A stale one only moves the end of a batch. */
struct short_cost {
  _Atomic uint64_t key; /* 0 unless the work may be batched */
  atomic_int typical_ns;
};

extern __attribute__((visibility("hidden"))) struct short_cost costs_of_short_work[1 << COSTS_INDEX_BITS];

static inline unsigned costs_index(uint64_t key) {
  return (unsigned)(key >> (64 - COSTS_INDEX_BITS));
}

/* Returns what is known of the work, which may be nothing. */
struct estimate costs_find(struct work work);

/* Records how long one launch of the work took. */
void costs_learn(struct work work, int64_t measured_ns);

/* Has all short and medium work timed again, because a batch was late. It does nothing if it has just done so. */
void costs_distrust_short_work(int64_t now);

#endif
