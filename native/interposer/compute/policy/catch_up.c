#include "catch_up.h"

#include <limits.h>

#include "../../core/arithmetic.h"

/* A peer's stall shows soon after we go idle, so polling is fast only at first. */
#define FAST_POLL_PERIOD (4 * CATCH_UP_PEER_DELAY)
#define FAST_POLL_INTERVAL (150 * MICROSECONDS)
#define SLOW_POLL_INTERVAL (8 * FAST_POLL_INTERVAL)

/* Keeps the count far from overflow. */
#define MAX_COUNTED_LAUNCHES (INT_MAX / 4)

bool catch_up_peer_is_stalled(struct lease peer, int64_t paused_since, int64_t idle_since, int64_t now) {
  if (!lease_is_current(peer.busy_until, now)) {
    return false;
  }

  int64_t seen_at = lease_renewed_at(peer);
  bool outlasts_our_work = seen_at > idle_since + CATCH_UP_PEER_DELAY;
  bool is_long_for_this_pause = seen_at - peer.busy_since > (now - paused_since) / 4;
  return outlasts_our_work && is_long_for_this_pause;
}

bool catch_up_own_work_is_stalled(int64_t paused_since, int64_t waiting_since, int64_t now) {
  int64_t pause_before_waiting = waiting_since - paused_since;
  return now - waiting_since > max_i64(CATCH_UP_OWN_DELAY, pause_before_waiting);
}

int catch_up_next_step(struct catch_up *state, int64_t stalled_since) {
  int so_far = stalled_since == state->stalled_since ? state->launches : 0;
  int step = 1 + so_far / 2;

  state->launches = (int)min_i64(so_far + step, MAX_COUNTED_LAUNCHES);
  state->stalled_since = stalled_since;
  return step;
}

int64_t catch_up_poll_interval(int64_t idle_since, int64_t now) {
  return now - idle_since < FAST_POLL_PERIOD ? FAST_POLL_INTERVAL : SLOW_POLL_INTERVAL;
}
