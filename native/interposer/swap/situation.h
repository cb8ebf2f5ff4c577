/* What the swapper knows at one moment: this process's own state, everyone's rows, and the plan that follows. */
#ifndef GORUN_SWAP_SITUATION_H
#define GORUN_SWAP_SITUATION_H

#include "devices.h"
#include "gate.h"
#include "policy/feedback.h"
#include "policy/plan.h"
#include "table.h"

/* This process on one GPU. */
struct gpu_situation {
  const struct swap_device *device; /* null if the process does not use it */
  struct swap_plan plan;
  int64_t free_bytes;       /* the driver's figure; known only while the job is in need */
  bool has_all_it_can_get;  /* less headroom is being made than was asked for */
  int64_t impossible_since; /* since when the plan has called its need impossible; else 0 */

  bool cannot_move;              /* a copy has failed, so its memory is published as fixed */
  int64_t blind_capacity_bytes;  /* see capacity_of */
  struct swap_row published_row; /* as it was last written */
};

/* All zeroes is a process that has just begun. Only the swapper's thread uses it. */
struct situation {
  enum swap_phase phase; /* the swapper sets these three */
  int64_t draining_since;
  bool is_stalled;

  struct gate_state gate;
  struct feedback feedback;
  struct gpu_situation gpus[MAX_GPUS];

  struct swap_snapshot snapshot;
  struct swap_view view; /* of the snapshot */
  int own_count;         /* the first so many of its rows */
  int64_t row_lost_at;   /* when another process's row last went missing */
  bool has_neighbours;   /* another job swaps on one of its GPUs */
  bool is_anyone_waiting;
};

/* Looks at the process and the table, publishes the process's rows, and makes the plans. */
void situation_update(struct situation *situation);

/* Returns this process's job, with its amounts on a device. */
struct swap_job situation_job(const struct situation *situation, CUdevice device);

#endif
