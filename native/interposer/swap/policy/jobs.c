#include "jobs.h"

#include "../../core/arithmetic.h"

/* Returns the smaller, where 0 stands for none. */
static int64_t least_set(int64_t a, int64_t b) {
  return a == 0 || (b != 0 && b < a) ? b : a;
}

static void add_process(struct swap_job *job, const struct swap_row *row) {
  bool is_moving = row->phase == SWAP_EVICTING || row->phase == SWAP_FETCHING;

  job->rank = (int)max_i64(job->rank, row->priority * SWAP_LEVELS + row->level);
  job->is_overdue |= (row->flags & SWAP_IS_OVERDUE) != 0;
  job->is_busy |= (row->flags & SWAP_IS_BUSY) != 0;
  job->is_running |= row->phase == SWAP_RUNNING;
  job->is_paused &= row->phase >= SWAP_PAUSED;
  job->is_absent |= is_moving || row->swapped_bytes != 0;
  job->has_paused_caller |= row->phase == SWAP_PAUSED && row->waiting_since != 0;

  job->active_at = max_i64(job->active_at, row->active_at);
  job->waiting_since = least_set(job->waiting_since, row->waiting_since);
  job->draining_since = least_set(job->draining_since, row->draining_since);
  job->turn_ends = max_i64(job->turn_ends, row->turn_ends);
}

static void add_memory(struct swap_job *job, const struct swap_row *row) {
  job->movable_bytes += row->movable_bytes;
  job->swapped_bytes += row->swapped_bytes;
  job->wanted_bytes += row->wanted_bytes;
  job->reserved_bytes += row->reserved_bytes;
  job->capacity_bytes = least_set(job->capacity_bytes, row->capacity_bytes);
  job->host_spare_bytes = min_i64(job->host_spare_bytes, row->host_spare_bytes);
}

struct swap_job swap_job_of(struct swap_view view, uint64_t key, uint64_t gpu) {
  struct swap_job job = {.key = key, .is_paused = true, .host_spare_bytes = SWAP_MAX_BYTES};
  int64_t host_limit_bytes = SWAP_MAX_BYTES;
  int64_t in_host_bytes = 0;
  int64_t unpaused_bytes = 0;
  bool lacks_memory = false;

  for (int i = 0; i < view.count; i++) {
    const struct swap_row *row = &view.rows[i];
    if (row->job != key) {
      continue;
    }

    host_limit_bytes = min_i64(host_limit_bytes, row->host_limit_bytes);
    in_host_bytes += row->swapped_bytes;
    if (row->phase == SWAP_STOPPED) {
      job.stopped_bytes += row->gpu == gpu ? row->movable_bytes : 0;
      continue;
    }

    add_process(&job, row);
    lacks_memory |= row->swapped_bytes + row->wanted_bytes != 0;
    if (row->gpu == gpu) {
      add_memory(&job, row);
      unpaused_bytes += row->phase < SWAP_PAUSED ? row->movable_bytes : 0;
    }
  }

  job.is_stuck = lacks_memory && job.draining_since != 0 && view.now - job.draining_since > SWAP_OWN_PATIENCE;
  job.stuck_bytes = job.is_stuck ? unpaused_bytes : 0;
  job.host_room_bytes = max_i64(host_limit_bytes - in_host_bytes, 0);
  return job;
}

static bool has_job(const struct swap_gpu *gpu, uint64_t key) {
  for (int i = 0; i < gpu->count; i++) {
    if (gpu->jobs[i].key == key) {
      return true;
    }
  }
  return false;
}

void swap_gpu_of(struct swap_view view, uint64_t key, struct swap_gpu *gpu) {
  gpu->count = 0;
  gpu->held_bytes = 0;
  gpu->now = view.now;

  for (int i = 0; i < view.count; i++) {
    const struct swap_row *row = &view.rows[i];
    if (row->gpu != key) {
      continue;
    }

    gpu->held_bytes += row->movable_bytes + (row->phase == SWAP_STOPPED ? 0 : row->reserved_bytes);
    if (gpu->count < SWAP_MAX_JOBS && !has_job(gpu, row->job)) {
      gpu->jobs[gpu->count++] = swap_job_of(view, row->job, key);
    }
  }
}
