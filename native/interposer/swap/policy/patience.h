/* Policy: how long a call waits for memory before it says why, and before it fails. */
#ifndef GORUN_SWAP_POLICY_PATIENCE_H
#define GORUN_SWAP_POLICY_PATIENCE_H

#include <stdbool.h>

#include "../../core/arithmetic.h"
#include "../../core/duration.h"

#define PATIENCE_WARNING_TIME (2 * SECONDS)

/* Waiting for a turn, or for memory that is on its way, may take this many timeouts. */
#define PATIENCE_QUEUE_FACTOR 10

/* A neighbour's row may lag behind its memory by this much. */
#define PATIENCE_SETTLING_TIME (100 * MILLISECONDS)

/* Reports whether a need that has looked impossible since then, which is 0 if it does not, may be refused. Even a
 * process that seems alone reads the table again, since others may have joined and allocated after it last did. */
static inline bool patience_has_settled(int64_t impossible_since, bool is_alone, int64_t now) {
  return impossible_since != 0 && now - impossible_since > (is_alone ? 0 : PATIENCE_SETTLING_TIME);
}

/* All zeroes is no wait. */
struct patience {
  int64_t waiting_since; /* identifies the wait */
  int64_t observed_at;
  int64_t spent_ns;
  bool has_warned;
};

enum patience_verdict {
  PATIENCE_WAIT,
  PATIENCE_WARN, /* given once for each wait */
  PATIENCE_FAIL,
};

/* A gap between observations is a time when this process was stopped, which is nobody else's fault. */
static inline enum patience_verdict patience_observe(struct patience *patience, int64_t waiting_since, bool is_queued,
                                                     int64_t timeout_ns, int64_t now) {
  if (waiting_since == 0 || waiting_since != patience->waiting_since) {
    *patience = (struct patience){.waiting_since = waiting_since, .observed_at = now};
    return PATIENCE_WAIT;
  }

  int64_t elapsed = min_i64(now - patience->observed_at, 500 * MILLISECONDS);
  patience->observed_at = now;
  patience->spent_ns += is_queued ? elapsed / PATIENCE_QUEUE_FACTOR : elapsed;
  if (patience->spent_ns >= timeout_ns) {
    return PATIENCE_FAIL;
  }

  if (is_queued || patience->has_warned || patience->spent_ns < PATIENCE_WARNING_TIME) {
    return PATIENCE_WAIT;
  }
  patience->has_warned = true;
  return PATIENCE_WARN;
}

#endif
