/* What one process publishes about one GPU in the node's swap table. This is a stored format, version 1.
 *
 * Times are CLOCK_MONOTONIC nanoseconds, and integers are native-endian. Any tenant can write any row, so a reader uses
 * only those that swap_row_is_valid accepts. */
#ifndef GORUN_SWAP_POLICY_ROW_H
#define GORUN_SWAP_POLICY_ROW_H

#include <stdbool.h>
#include <stdint.h>

#include "../../core/duration.h"

#define SWAP_ROW_MAGIC 0x31707773726f67ULL /* "gorswp1" */
#define SWAP_LEASE (500 * MILLISECONDS)

/* No amount is larger, so that sums cannot overflow. */
#define SWAP_MAX_BYTES (1LL << 48)

#define SWAP_PRIORITIES 3
#define SWAP_LEVELS 3

/* What a process is doing. It is the same in each of its rows. */
enum swap_phase {
  SWAP_RUNNING,  /* its calls go through */
  SWAP_DRAINING, /* they wait, and so does the process, for the work that it has queued */
  SWAP_PAUSED,   /* nothing of its own is running on a GPU; likewise in the next two */
  SWAP_EVICTING,
  SWAP_FETCHING,
  SWAP_STOPPED, /* never written: a reader puts it in the row of a living process whose lease has run out */
};

enum swap_flags {
  SWAP_IS_BUSY = 1,    /* it has used the GPU within the last moments, or is waiting to */
  SWAP_IS_OVERDUE = 2, /* it has waited so long that its next turn comes before any priority's */
  SWAP_IS_STALLED = 4, /* it is evicting or fetching, and its last try moved nothing */
};

struct swap_row {
  uint64_t magic;
  uint64_t job; /* the same for all of a job's processes */
  uint64_t gpu; /* a hash of the UUID */

  int64_t alive_until;    /* a lease */
  int64_t active_at;      /* when it last used the GPU */
  int64_t waiting_since;  /* when a call began to wait; 0 if none is waiting */
  int64_t draining_since; /* 0 in any other phase */
  int64_t turn_ends;      /* from then on it gives way to an equal */

  int64_t movable_bytes;  /* on the GPU, and able to leave it */
  int64_t swapped_bytes;  /* in host memory */
  int64_t fixed_bytes;    /* allocated, and unable to move; the context and its modules are not included */
  int64_t wanted_bytes;   /* for allocations that are waiting for room */
  int64_t reserved_bytes; /* room that has been made for allocations */
  int64_t capacity_bytes; /* while it waits: the GPU's free memory plus every row's movable_bytes, less headroom */

  int64_t host_limit_bytes; /* the most that its job may have in host memory */
  int64_t host_spare_bytes; /* what its host or cgroup could give it now */

  int32_t pid; /* in its own namespace */
  uint32_t uid;
  uint32_t priority; /* 0 is the highest */
  uint32_t level;    /* in the feedback queue; 0 is interactive */
  uint32_t phase;    /* enum swap_phase */
  uint32_t flags;    /* enum swap_flags */

  /* These are padded with zeroes, and not terminated if they are full. */
  char uuid[40];
  char name[64];
};

_Static_assert(sizeof(struct swap_row) == 256, "a row is a stored format");

static inline bool swap_is_amount(int64_t bytes) {
  return bytes >= 0 && bytes <= SWAP_MAX_BYTES;
}

static inline bool swap_is_time(int64_t time, int64_t latest) {
  return time >= 0 && time <= latest;
}

static inline bool swap_row_is_valid(const struct swap_row *row, int64_t now) {
  const int64_t soon = now + 2 * SWAP_LEASE;
  bool has_times = swap_is_time(row->alive_until, soon) && swap_is_time(row->active_at, soon) &&
                   swap_is_time(row->waiting_since, soon) && swap_is_time(row->draining_since, soon) &&
                   swap_is_time(row->turn_ends, now + 60 * SECONDS);
  bool has_amounts = swap_is_amount(row->movable_bytes) && swap_is_amount(row->swapped_bytes) &&
                     swap_is_amount(row->fixed_bytes) && swap_is_amount(row->wanted_bytes) &&
                     swap_is_amount(row->reserved_bytes) && swap_is_amount(row->capacity_bytes) &&
                     swap_is_amount(row->host_limit_bytes) && swap_is_amount(row->host_spare_bytes);
  bool has_states = row->priority < SWAP_PRIORITIES && row->level < SWAP_LEVELS && row->phase < SWAP_STOPPED;
  return row->magic == SWAP_ROW_MAGIC && has_times && has_amounts && has_states;
}

/* The valid rows of living processes at one moment. The reader's own come first. */
struct swap_view {
  const struct swap_row *rows;
  int count;
  int64_t now;
};

#endif
