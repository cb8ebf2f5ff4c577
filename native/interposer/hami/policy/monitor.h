/* Policy: what HAMi's monitor means by the values that it writes. Times are Unix seconds. */
#ifndef GORUN_POLICY_HAMI_MONITOR_H
#define GORUN_POLICY_HAMI_MONITOR_H

#include <stdbool.h>

#include "layout.h"

/* Three of the monitor's rounds. */
#define MONITOR_TIMEOUT_SECONDS 15

/* A monitor that runs lowers recent_kernel within a round of its being raised. */
static inline bool monitor_is_alive(const struct hami_trailer *trailer, int64_t now) {
  bool has_answered = trailer->recent_kernel < HAMI_KERNEL_JUST_NOW;
  bool may_yet_answer = trailer->raised_at <= now && trailer->raised_at >= now - MONITOR_TIMEOUT_SECONDS;
  return has_answered || may_yet_answer;
}

/* Reports whether a container may exceed its compute limit. The switch is 1 in a new file, and one that a dead monitor
 * has left at 0 says nothing of today's neighbours. */
static inline bool monitor_lifts_ceiling(const struct hami_trailer *trailer, int64_t now) {
  return trailer->utilisation_switch == 0 && monitor_is_alive(trailer, now);
}

#endif
