/* Policy: how, and how often, an account is corrected to match NVML's figure for the process. */
#ifndef GORUN_POLICY_RECONCILE_H
#define GORUN_POLICY_RECONCILE_H

#include <stdint.h>

#include "../../core/arithmetic.h"
#include "../../core/duration.h"

#define RECONCILE_MIN_INTERVAL (250 * MILLISECONDS)
#define RECONCILE_MAX_INTERVAL (10 * SECONDS)

/* Returns the bytes to count on top of the allocations and the context's estimate. It may be negative, to correct the
 * estimate; but allocations stay counted in full, even if NVML leaves them out. nvml_bytes is 0 if NVML does not list
 * the process, which corrects nothing. */
static inline int64_t reconcile_overhead(uint64_t nvml_bytes, int64_t allocated_bytes, int64_t context_estimate) {
  int64_t difference = (int64_t)nvml_bytes - allocated_bytes - context_estimate;
  int64_t lowest = nvml_bytes != 0 ? -context_estimate : 0;
  return max_i64(difference, lowest);
}

/* Returns the time until the next round. NVML slows down as a GPU gets more processes, so it is given about a
 * hundredth of the time at most. */
static inline int64_t reconcile_interval(int64_t last_round_ns) {
  return min_i64(max_i64(100 * last_round_ns, RECONCILE_MIN_INTERVAL), RECONCILE_MAX_INTERVAL);
}

#endif
