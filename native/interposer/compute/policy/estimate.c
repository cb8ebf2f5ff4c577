#include "estimate.h"

/* The first timing includes loading the kernel, so two more are needed. */
#define FIRST_TIMINGS 3
#define TIMINGS_AFTER_DISTRUST 16
/* An ordinary kernel that lost a time slice to a neighbour looks as if it had waited, so a wait is forgotten. */
#define TIMINGS_AFTER_WAIT 64

/* The lower end rises by this much, besides doubling, so that it gets away from 0. */
#define LOW_STEP (50 * MICROSECONDS)
/* Work has waited if one timing is this many times the lower end. */
#define WAIT_FACTOR 8

#define UNKNOWN_TYPICAL (8 * MILLISECONDS)
#define UNKNOWN_WAIT_LATE_AFTER (25 * MILLISECONDS)
#define UNKNOWN_LATE_AFTER (1 * SECONDS)

void estimate_learn(struct estimate *estimate, bool may_wait, int64_t measured_ns) {
  if (estimate->timings == 0) {
    *estimate = (struct estimate){.low_ns = measured_ns, .high_ns = measured_ns, .timings = 1};
    return;
  }

  bool is_outlier = measured_ns > ESTIMATE_LATE_SLACK && measured_ns > WAIT_FACTOR * estimate->low_ns;
  if (may_wait && is_outlier) {
    estimate->has_waited = true;
    estimate->timings_owed = TIMINGS_AFTER_WAIT;
  }

  int64_t earlier_high_ns = estimate->timings == 1 ? 0 : estimate->high_ns - estimate->high_ns / 4;
  estimate->high_ns = max_i64(measured_ns, earlier_high_ns);
  estimate->low_ns = min_i64(measured_ns, 2 * estimate->low_ns + LOW_STEP);

  if (estimate->timings < FIRST_TIMINGS) {
    estimate->timings++;
  }
  if (estimate->timings_owed > 0) {
    estimate->timings_owed--;
  } else {
    estimate->has_waited = false;
  }
}

void estimate_distrust(struct estimate *estimate) {
  estimate->timings_owed = (int)max_i64(estimate->timings_owed, TIMINGS_AFTER_DISTRUST);
}

static bool is_trusted(const struct estimate *estimate) {
  return estimate->timings == FIRST_TIMINGS && estimate->timings_owed == 0 && !estimate->has_waited;
}

bool estimate_allows_batching(const struct estimate *estimate) {
  return is_trusted(estimate) && estimate->high_ns < ESTIMATE_LONG_WORK;
}

bool estimate_allows_joining(const struct estimate *estimate) {
  return is_trusted(estimate) && estimate->high_ns < ESTIMATE_MEDIUM_WORK;
}

int64_t estimate_typical(const struct estimate *estimate) {
  if (estimate->timings == 0) {
    return UNKNOWN_TYPICAL;
  }

  /* The time that a collective spent waiting says nothing about the next. */
  if (estimate->has_waited) {
    return estimate->low_ns;
  }
  return (estimate->low_ns + estimate->high_ns) / 2;
}

int64_t estimate_late_after(const struct estimate *estimate, bool may_wait) {
  if (estimate->timings == 0) {
    return may_wait ? UNKNOWN_WAIT_LATE_AFTER : UNKNOWN_LATE_AFTER;
  }

  int64_t needed_ns = may_wait ? estimate->low_ns : estimate->high_ns;
  return 2 * needed_ns + ESTIMATE_LATE_SLACK;
}
