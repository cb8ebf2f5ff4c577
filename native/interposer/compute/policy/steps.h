/* Policy: how much work a process queues between two waits for the GPU, which is called a step, and whether its
 * launches or its kernels set the pace. Both decide how much it suffers from a neighbour or a pause. */
#ifndef GORUN_POLICY_STEPS_H
#define GORUN_POLICY_STEPS_H

#include <stdbool.h>
#include <stdint.h>

#include "../../core/duration.h"

/* A step that is cut in two waits twice, for a neighbour or for its budget. From this length on, it can afford that. */
#define STEPS_SHORTEST_DIVISIBLE (8 * MILLISECONDS)

/* Running totals of one process. */
struct step_totals {
  int64_t waits;
  int64_t queued_ns;  /* the estimates of the work that it has launched */
  int64_t turn_ns;    /* the time for which it had the turn to compute */
  int64_t busy_ns;    /* the time for which it had work on the GPU */
  int64_t blocked_ns; /* the time that its threads waited for that work */
};

/* All zeroes is a process of which nothing is known. */
struct steps {
  int64_t length_ns;    /* the mean step; 0 if it has not been seen to wait lately */
  bool is_launch_bound; /* it seldom waits for the GPU, which therefore has time to spare between its kernels */

  struct step_totals at_window_start;
  int64_t window_began;
};

/* Describes the steps anew, if enough time has passed. */
void steps_update(struct steps *steps, struct step_totals totals, int64_t now);

#endif
