/* Policy: whether another process has work in flight.
 *
 * A busy process keeps renewing a short lease in a shared region. If it is killed or stopped, the lease runs out by
 * itself, so nobody has to clean up after it. */
#ifndef GORUN_POLICY_LEASE_H
#define GORUN_POLICY_LEASE_H

#include <stdbool.h>
#include <stdint.h>

#include "../../core/duration.h"

#define LEASE_DURATION (10 * MILLISECONDS)

/* An expiry further ahead than this is from before a reboot, or garbage. */
#define LEASE_MAX_AHEAD (1 * SECONDS)

struct lease {
  int64_t busy_until; /* when it expires; 0 if the process has reported that it is idle */
  int64_t busy_since; /* when the process was last idle */
};

/* Returns the lease after its process has been found busy or idle. */
static inline struct lease lease_update(struct lease lease, bool is_busy, int64_t now) {
  return (struct lease){
      .busy_until = is_busy ? now + LEASE_DURATION : 0,
      .busy_since = lease.busy_until == 0 ? now : lease.busy_since,
  };
}

static inline bool lease_is_current(int64_t busy_until, int64_t now) {
  return busy_until > now && busy_until - now < LEASE_MAX_AHEAD;
}

/* Returns when a current lease was last renewed. */
static inline int64_t lease_renewed_at(struct lease lease) {
  return lease.busy_until - LEASE_DURATION;
}

#endif
