/* Policy: a job's rows added up. A job's processes give way and come back together, on all of their GPUs, because one
 * of them may be in a collective with another. */
#ifndef GORUN_SWAP_POLICY_JOBS_H
#define GORUN_SWAP_POLICY_JOBS_H

#include "row.h"

/* The memory of any further jobs on one GPU is taken as unable to move. */
#define SWAP_MAX_JOBS 64

/* A drain that lasts this long may be waiting for a call that is paused in another process of the job ... */
#define SWAP_PEER_PATIENCE (30 * MILLISECONDS)
/* ... and one that lasts this long, for a call of its own process or for memory. */
#define SWAP_OWN_PATIENCE (250 * MILLISECONDS)

/* Stopped processes count only in stopped_bytes. */
struct swap_job {
  uint64_t key;

  /* On all of its GPUs. */
  int rank; /* by priority and then level; the lowest goes first */
  bool is_overdue;
  bool is_busy;
  bool is_running;        /* some process is */
  bool is_paused;         /* every process is */
  bool is_absent;         /* some of its memory is in the host's, or moving */
  bool is_stuck;          /* it lacks memory, and a long drain may be waiting for that */
  bool has_paused_caller; /* a paused process has a call waiting */
  int64_t active_at;
  int64_t waiting_since;  /* 0 if no call is waiting */
  int64_t draining_since; /* 0 if no process is draining */
  int64_t turn_ends;
  int64_t host_room_bytes; /* what is left of its limit on host memory */

  /* On one GPU, as in struct swap_row. */
  int64_t movable_bytes;
  int64_t stuck_bytes; /* the movable bytes of a stuck job's processes that have not paused */
  int64_t stopped_bytes;
  int64_t swapped_bytes;
  int64_t wanted_bytes;
  int64_t reserved_bytes;
  int64_t capacity_bytes;
  int64_t host_spare_bytes;
};

/* The jobs on one GPU. */
struct swap_gpu {
  struct swap_job jobs[SWAP_MAX_JOBS];
  int count;
  int64_t held_bytes; /* every job's movable, stopped and reserved bytes */
  int64_t now;
};

struct swap_job swap_job_of(struct swap_view view, uint64_t job, uint64_t gpu);

void swap_gpu_of(struct swap_view view, uint64_t gpu, struct swap_gpu *jobs);

#endif
