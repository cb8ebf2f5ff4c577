/* Policy: when streams are sampled, and how samples become busy time. */
#ifndef GORUN_POLICY_SAMPLING_H
#define GORUN_POLICY_SAMPLING_H

#include <stdbool.h>
#include <stdint.h>

#include "../../core/arithmetic.h"
#include "../../core/duration.h"

#define SAMPLING_MEAN_INTERVAL (400 * MICROSECONDS)
/* The interval while no stream is watched. A launch ends it early. */
#define SAMPLING_IDLE_INTERVAL (1 * SECONDS)
/* A longer gap between samples means that the process was stopped or starved, and says little about the GPU. */
#define SAMPLING_MAX_GAP (50 * MILLISECONDS)
/* A stream is watched for this long after its last sign of work. */
#define SAMPLING_WATCH_DURATION (20 * MILLISECONDS)

/* Returns the time until the next sample. It varies at random, so that samples cannot fall in step with a program. */
static inline int64_t sampling_next_interval(int64_t now) {
  int64_t jitter = (int64_t)(hash_u64((uint64_t)now) >> 33) % SAMPLING_MEAN_INTERVAL;
  return SAMPLING_MEAN_INTERVAL / 2 + jitter;
}

/* Returns the time that a sample stands for. was_idle says that the sampler had been sleeping with nothing to watch. */
static inline int64_t sampling_gap(int64_t previous_sample_at, bool was_idle, int64_t now) {
  return min_i64(now - previous_sample_at, was_idle ? SAMPLING_MEAN_INTERVAL : SAMPLING_MAX_GAP);
}

/* Returns the busy time between two samples, by the trapezoid rule. */
static inline int64_t sampling_busy_time(int64_t gap_ns, bool was_busy, bool is_busy) {
  return gap_ns * (was_busy + is_busy) / 2;
}

/* Reports whether a stream's watch is in its second half. Its launches must then take the slow path, which renews the
 * watch, so that none goes unseen once the sampler sleeps. */
static inline bool sampling_watch_is_ending(int64_t watch_until, int64_t now) {
  return watch_until - now < SAMPLING_WATCH_DURATION / 2;
}

#endif
