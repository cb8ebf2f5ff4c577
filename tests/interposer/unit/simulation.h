/* A simulated GPU whose processes follow the scheduling policy (policy/turns.h), in steps of simulated time. */
#ifndef GORUN_SIMULATION_H
#define GORUN_SIMULATION_H

#include "interposer/compute/policy/turns.h"

#define SIMULATION_MAX_PROCESSES 8
#define SIMULATION_STEP (50 * MICROSECONDS)

/* A process that launches equal kernels. */
struct simulated_process {
  /* What the test sets. */
  struct contender contender;
  enum resource resource; /* what its kernels use; the link if they stand for copies */
  int64_t kernel_ns;
  int64_t jitter_ns; /* each kernel takes up to this much longer */
  int64_t think_ns;  /* if set, it waits for each kernel and then idles this long; else it keeps its queue full */
  int step_kernels;  /* if set, so many kernels are a step, which it waits for and whose end the policy is told of */
  bool is_stopped;   /* it does nothing, and its work has left the GPU */

  /* What the test reads. */
  int64_t worked_ns;
  int64_t longest_wait_ns; /* for a turn */
  int64_t longest_step_ns;
  int waits;        /* for a turn */
  int double_turns; /* steps that it began in the turn of the step before */

  uint64_t seed;
  int64_t queued_ns;
  int64_t idle_until;
  int64_t launches;
  int64_t step_began;
  int64_t waiting_since; /* 0 if it is not waiting */
};

struct simulation {
  int64_t now;
  int count;
  struct simulated_process processes[SIMULATION_MAX_PROCESSES];
  struct row table[SIMULATION_MAX_PROCESSES];
};

/* Adds a process that is a tenant of its own. A share of 0 is none. Shares are weights here, and not ceilings. */
struct simulated_process *simulation_add(struct simulation *simulation, enum priority priority, int share_percent,
                                         int64_t kernel_ns);

/* Clears what the test reads, and runs for a duration. */
void simulation_run(struct simulation *simulation, int64_t duration_ns);

/* Runs for a duration, and adds to what the test reads. */
void simulation_continue(struct simulation *simulation, int64_t duration_ns);

#endif
