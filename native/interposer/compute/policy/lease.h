/* Policy: how long another process is believed.
 *
 * Every claim in a shared file is a lease: a time that its process keeps moving forward. If the process is killed or
 * stopped, the lease runs out by itself, so nobody has to clean up after it. */
#ifndef GORUN_POLICY_LEASE_H
#define GORUN_POLICY_LEASE_H

#include <stdbool.h>
#include <stdint.h>

#include "../../core/duration.h"

/* For work in flight, a turn, or a place in line. */
#define LEASE_DURATION (20 * MILLISECONDS)
/* For being a tenant at all. */
#define LEASE_REGISTRATION (250 * MILLISECONDS)

/* An expiry further ahead than this is from before a reboot, or garbage. */
#define LEASE_MAX_AHEAD (1 * SECONDS)

static inline bool lease_is_current(int64_t until, int64_t now) {
  return until > now && until - now < LEASE_MAX_AHEAD;
}

#endif
