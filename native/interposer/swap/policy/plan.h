/* Policy: which job gets a GPU's memory next, who gives way to it, and by how much.
 *
 * There is no arbiter. Every process reads the same rows, and so comes to the same plan. A wrong or stale row can cost
 * time, but never data: each process moves only its own memory, and only while its own calls are paused. */
#ifndef GORUN_SWAP_POLICY_PLAN_H
#define GORUN_SWAP_POLICY_PLAN_H

#include "jobs.h"

/* A job that is swapped out is expected back for this long after it last used the GPU. */
#define SWAP_RETURN_TIME (20 * SECONDS)

/* The plan for one row. */
struct swap_plan {
  int64_t evict_bytes; /* what this row must move out, once its whole job has paused or is stuck */

  /* These describe its job's need for memory on this GPU. They are false or 0 if it has none, or is not waiting. */
  bool is_in_need;
  bool is_granted;              /* it is next, and enough holders are giving way */
  int64_t room_bytes;           /* what it can take now */
  int64_t excess_bytes;         /* what others must still move out */
  int64_t unobtainable_bytes;   /* the part of that which nobody can move out now */
  int64_t impossible_bytes;     /* the part which would remain if no process were stopped or stuck */
  bool is_short_of_host_memory; /* it would be possible if the holders had somewhere to go */
};

/* Returns how much more than its need the row's job could be given, if the GPU's capacity were so much. */
int64_t swap_slack_of(struct swap_view view, const struct swap_row *row, int64_t capacity_bytes);

struct swap_plan swap_plan_of(struct swap_view view, const struct swap_row *row);

/* What decides a process's next phase. */
struct swap_process {
  enum swap_phase phase;
  struct swap_job job;
  bool job_is_asked; /* it must give way on some GPU */
  bool is_drained;
  bool must_evict;
  bool may_fetch;
};

/* Reports whether the job must give way on any of its GPUs. */
bool swap_job_is_asked(struct swap_view view, uint64_t job);

/* Reports whether the job's wait is an ordinary one: for its turn, or for memory that is moving. */
bool swap_job_is_queued(struct swap_view view, uint64_t job);

/* Reports whether a switch is under way or to be expected on the GPU. Short queues make a switch prompt, but cost a
 * few percent, which a job that has the GPU to itself should not pay. */
bool swap_switch_is_likely(struct swap_view view, uint64_t gpu);

enum swap_phase swap_next_phase(struct swap_process process);

/* Reports whether a paused process should let one call through, since its job's drain may depend on it. */
bool swap_should_help_peer(const struct swap_job *job, int64_t now);

/* Reports whether a process that has been draining since then should let its calls through for now. That is so for a
 * part of each doubling of the time, so that a drain which needs no more calls also ends. */
bool swap_should_help_self(const struct swap_job *job, int64_t draining_since, int64_t now);

/* Returns the free memory that a job would have if every other gave way, and all of its own were on the GPU. */
int64_t swap_free_bytes_for(struct swap_view view, uint64_t job, uint64_t gpu, int64_t free_bytes);

/* Returns the room that has been made on the GPU for the allocations of jobs other than this one. */
int64_t swap_reserved_by_others(struct swap_view view, uint64_t job, uint64_t gpu);

/* Reports whether a job may grow by so much. It may not if its limit on host memory would then keep so much of it on
 * the GPU that another job could never run again. */
bool swap_may_grow(struct swap_view view, uint64_t job, uint64_t gpu, int64_t free_bytes, int64_t more_bytes);

#endif
