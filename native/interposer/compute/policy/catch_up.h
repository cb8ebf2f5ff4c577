/* Policy: which launches go through during a pause.
 *
 * A job earns its budget back only while it has nothing in flight, and a collective stays in flight until every rank
 * has launched its part. Pausing every launch would therefore deadlock. So an idle rank catches up when a peer's
 * work has stalled; and after a longer wait, so does a rank whose own work has stalled. The launches that go through
 * count against the budget like any others. */
#ifndef GORUN_POLICY_CATCH_UP_H
#define GORUN_POLICY_CATCH_UP_H

#include "lease.h"

/* A peer's work counts as stalled only if it is still in flight this long after ours has ended. */
#define CATCH_UP_PEER_DELAY (2 * MILLISECONDS)
/* Our own work counts as stalled after a launch has waited at least this long. */
#define CATCH_UP_OWN_DELAY (250 * MILLISECONDS)

/* One stream's progress in catching up. All zeroes means that it is not. */
struct catch_up {
  int launches;          /* let through so far */
  int64_t stalled_since; /* when the stalled work began, which tells one stall from the next */
};

/* Reports whether a peer's work may be waiting for a launch of ours. The peer's GPU has been paused since
 * paused_since, and we have been idle since idle_since. The work must have been in flight for a quarter of the
 * pause, so work that is merely long stops qualifying as the pause grows. */
bool catch_up_peer_is_stalled(struct lease peer, int64_t paused_since, int64_t idle_since, int64_t now);

/* Reports whether our own work, still in flight, may be waiting for the launch that has waited since waiting_since. */
bool catch_up_own_work_is_stalled(int64_t paused_since, int64_t waiting_since, int64_t now);

/* Returns how many launches to let through for the work that stalled at stalled_since, and records them. Steps grow
 * by half, so the last one overshoots by less than the earlier ones covered. */
int catch_up_next_step(struct catch_up *state, int64_t stalled_since);

/* Returns how long a paused launch sleeps before it checks again. */
int64_t catch_up_poll_interval(int64_t idle_since, int64_t now);

#endif
