/* One process's row in a GPU's node table. This is a stored format, version 1, which internal/tenants reads too.
 *
 * Times are CLOCK_MONOTONIC nanoseconds, and integers are native-endian. Any tenant can write any row, so a reader must
 * handle every value. */
#ifndef GORUN_POLICY_ROW_H
#define GORUN_POLICY_ROW_H

#include "work.h"

#define ROW_MAGIC 0x31776f72726f67ULL /* "gorrow1" */
#define ROW_NAME_BYTES 64

/* As CUDA_TASK_PRIORITY numbers them. */
enum priority {
  PRIORITY_HIGH,
  PRIORITY_NORMAL,
  PRIORITY_LOW,
};

enum row_flags {
  ROW_WANTS_SCHEDULING = 1, /* it asked for a priority or a share, which turns scheduling on for the GPU */
  ROW_BURSTS = 2,           /* its share is a guarantee, and not a ceiling */
  ROW_IS_LAUNCH_BOUND = 4,  /* see steps.h */
  ROW_IS_SWAPPED_OUT = 8,   /* it cannot launch until swap has brought its memory back */
};

/* A process's claim on one resource. */
struct claim {
  int64_t turn_began;    /* when its tenant's turn began */
  int64_t running_until; /* a lease: it has the turn, or work in flight */
  int64_t waiting_until; /* a lease: it is waiting for a turn */
  uint64_t virtual_ns;   /* its tenant's time on the resource, divided by its weight; compared modulo 2^64 */
  int32_t weight;        /* in hundredths of a percent */
  int32_t reserved;
};

struct row {
  uint64_t magic;
  uint64_t tenant;          /* the same for all of a job's processes */
  int64_t registered_until; /* a lease: the process is alive */
  int64_t active_at;        /* when it last had, or wanted, a turn */
  int32_t pid;              /* in its own namespace */
  uint32_t uid;
  int32_t priority;      /* enum priority */
  int32_t share_percent; /* 0 if it has none */
  uint32_t flags;        /* enum row_flags */
  uint32_t step_us;      /* the work that it queues between two waits (steps.h); 0 if that is not known */
  uint64_t used_ns;      /* its part of its job's time computing, while scheduling was on */
  uint64_t throttled_ns; /* the total time that its work waited for a turn or for its ceiling */
  struct claim claims[RESOURCE_COUNT];
  char name[ROW_NAME_BYTES]; /* padded with zeroes, and not terminated if it is full */
};

_Static_assert(sizeof(struct row) == 256, "a row is a stored format");

static inline bool row_has_ceiling(const struct row *row) {
  return row->share_percent != 0 && !(row->flags & ROW_BURSTS);
}

#endif
