/* Policy: when streams are sampled, and how samples become busy time. */
#ifndef GORUN_POLICY_SAMPLING_H
#define GORUN_POLICY_SAMPLING_H

#include <stdbool.h>
#include <stdint.h>

#include "../../core/arithmetic.h"
#include "../../core/duration.h"

#define SAMPLING_MEAN_INTERVAL (400 * MICROSECONDS)
/* The mean interval when a turn that another tenant may be waiting for could end: the GPU idles until that is noticed.
 * It is not used while the program is launching, because a sample competes with launches for the driver's lock. */
#define SAMPLING_URGENT_INTERVAL (100 * MICROSECONDS)
/* The mean interval of a process that has no ceiling and no company. Samples then only report its use. */
#define SAMPLING_RELAXED_INTERVAL (3 * MILLISECONDS)
/* The same, when no other process is even registered. Every interval is well within a lease. */
#define SAMPLING_LONE_INTERVAL (8 * MILLISECONDS)
/* The interval while no stream is watched, which bounds how late a new neighbour is noticed. A launch ends it early. */
#define SAMPLING_IDLE_INTERVAL (20 * MILLISECONDS)
/* While a stream has launches between every two samples, the driver is asked only this often, and its answer stands
 * meanwhile. Each question holds up the launches for about 10 µs. */
#define SAMPLING_LAUNCHING_INTERVAL (2 * MILLISECONDS)
/* A longer gap between samples means that the process was stopped or starved, and says little about the GPU. */
#define SAMPLING_MAX_GAP (50 * MILLISECONDS)
/* A stream is watched for this long after its last sign of work. */
#define SAMPLING_WATCH_DURATION (20 * MILLISECONDS)

/* Returns the time until the next sample. It varies at random, so that samples cannot fall in step with a program. */
static inline int64_t sampling_next_interval(int64_t mean, int64_t now) {
  int64_t jitter = (int64_t)(hash_u64((uint64_t)now) >> 33) % mean;
  return mean / 2 + jitter;
}

/* Returns the busy time between two samples. A busy sample stands for the whole gap, which is right on average for
 * short launches. After an idle one, long launches count until expected_end, since their start was seen exactly. */
static inline int64_t sampling_busy_time(int64_t previous_at, bool is_busy, int64_t expected_end, int64_t now) {
  int64_t busy_until = is_busy ? now : min_i64(expected_end, now);
  return clamp_i64(busy_until - previous_at, 0, SAMPLING_MAX_GAP);
}

#endif
