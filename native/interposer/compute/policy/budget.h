/* Policy: when a job has used more than its share of a GPU's time, and must pause its launches.
 *
 * The budget is a token bucket, kept as one time stamp so that processes can update it without a lock. Using t of
 * the GPU at a share s moves `earned_at` forward by t/s, starting no earlier than BUDGET_WINDOW ago. The job is over
 * budget while `earned_at` is in the future. So a job that stays within its share over every window never pauses. */
#ifndef GORUN_POLICY_BUDGET_H
#define GORUN_POLICY_BUDGET_H

#include <stdint.h>

#include "../../core/duration.h"
#include "steps.h"

/* The limit applies to the average over this long. */
#define BUDGET_WINDOW (100 * MILLISECONDS)
/* A pause lasts until the job is under its budget by a margin. Each pause empties the GPU's queue, and refilling that
 * takes time. So the margin is half of a step, which the step's latency can afford, but no more than this. */
#define BUDGET_LONGEST_MARGIN (2 * MILLISECONDS)
/* Between steps the queue is empty anyway. Checking the budget there costs a marker, which a step this long affords. */
#define BUDGET_SHORTEST_CHECKED_STEP (2 * MILLISECONDS)
/* Each pause can also strand a rank in a collective. So for a while after any work has waited, this is the margin. */
#define BUDGET_COLLECTIVE_MARGIN (25 * MILLISECONDS)
#define BUDGET_COLLECTIVE_MEMORY (2 * SECONDS)
/* Time over budget beyond this is dropped, which bounds a pause once the job's work has ended. */
#define BUDGET_MAX_OVERRUN (10 * SECONDS)

/* A job's budget on one GPU. All zeroes is a full budget. It comes from a shared file, so any values are handled. */
struct budget {
  int64_t earned_at;    /* when the job will have earned the GPU time that it has used */
  int64_t paused_since; /* when its launches were paused; 0 while they run */
};

/* Where pauses begin and end, in wall time. */
struct budget_pacing {
  int64_t grace_ns;  /* a pause begins when the job is this far over its budget; if negative, just before it is over */
  int64_t margin_ns; /* and ends when it is this far under it */
};

/* Returns the wall time in which a job earns busy_ns of a GPU that `processes` processes used at once. */
int64_t budget_cost(int64_t busy_ns, int limit_percent, int processes);

/* Returns the new `earned_at` after spending a cost. */
int64_t budget_spend(int64_t earned_at, int64_t cost_ns, int64_t now);

/* Reports whether each step should get one pause, before it. Otherwise some would get none and others two. */
bool budget_pauses_between_steps(const struct steps *steps);

/* waited_at is when the job's work last waited for a peer, or 0. */
struct budget_pacing budget_choose_pacing(const struct steps *steps, bool is_between_steps, int limit_percent,
                                          int64_t waited_at, int64_t now);

/* Returns the new `paused_since`: 0 if launches may run now. */
int64_t budget_paused_since(struct budget budget, struct budget_pacing pacing, int64_t now);

/* Returns how long a pause will last if the job uses no more of the GPU. */
int64_t budget_pause_left(int64_t earned_at, int64_t margin_ns, int64_t now);

/* Returns how long the job could keep the GPU busy, starting now, before it is over budget. */
int64_t budget_remaining(int64_t earned_at, int limit_percent, int64_t now);

#endif
