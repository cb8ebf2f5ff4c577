#include "plan.h"

#include <stddef.h>

#include "../../core/arithmetic.h"

/* A drain lets its own calls through for this fraction of its age, each time that the age has doubled. */
#define AGE_PER_REPRIEVE 4

static int64_t need_of(const struct swap_job *job) {
  return job->swapped_bytes + job->wanted_bytes;
}

static bool is_in_need(const struct swap_job *job) {
  return job->waiting_since != 0 && job->capacity_bytes != 0 && need_of(job) > 0;
}

static int64_t excess_of(const struct swap_gpu *gpu, const struct swap_job *waiter) {
  return gpu->held_bytes + need_of(waiter) - waiter->capacity_bytes;
}

/* A switch needs no new host memory on the whole, since the waiter gives back what the holder takes. Growth does. */
static int64_t evictable_for(const struct swap_job *holder, const struct swap_job *waiter) {
  if (holder == waiter) {
    return 0;
  }

  int64_t bytes = min_i64(holder->movable_bytes - holder->stuck_bytes, holder->host_room_bytes);
  return waiter->swapped_bytes == 0 ? min_i64(bytes, holder->host_spare_bytes) : bytes;
}

/* Returns what would be free once the waiter had its need and everyone else had left. It is negative if that fails. */
static int64_t slack_of(const struct swap_gpu *gpu, const struct swap_job *waiter) {
  int64_t bytes = -excess_of(gpu, waiter);
  for (int i = 0; i < gpu->count; i++) {
    bytes += evictable_for(&gpu->jobs[i], waiter);
  }
  return bytes;
}

static int64_t unobtainable_of(const struct swap_gpu *gpu, const struct swap_job *waiter) {
  return max_i64(-slack_of(gpu, waiter), 0);
}

/* A job that cannot drain without memory must be given it, or those that wait for that drain would wait for ever. */
static int rank_of(const struct swap_job *job) {
  return job->is_overdue || job->is_stuck ? -1 : job->rank;
}

static bool has_turn(const struct swap_job *job, int64_t now) {
  return job->is_running && now < job->turn_ends;
}

/* The order of the queue. It is the same on every GPU, so two jobs never each hold what the other waits for. */
static bool precedes(const struct swap_job *a, const struct swap_job *b, int64_t now) {
  if (rank_of(a) != rank_of(b)) {
    return rank_of(a) < rank_of(b);
  }
  if (has_turn(a, now) != has_turn(b, now)) {
    return has_turn(a, now);
  }
  if (a->waiting_since != b->waiting_since) {
    return a->waiting_since < b->waiting_since;
  }
  return a->key < b->key;
}

/* Returns the first in the queue whose need can be met, or null. */
static const struct swap_job *next_job(const struct swap_gpu *gpu) {
  const struct swap_job *next = NULL;
  for (int i = 0; i < gpu->count; i++) {
    const struct swap_job *job = &gpu->jobs[i];
    if (is_in_need(job) && (!next || precedes(job, next, gpu->now)) && unobtainable_of(gpu, job) == 0) {
      next = job;
    }
  }
  return next;
}

static bool gives_way(const struct swap_job *holder, const struct swap_job *waiter, int64_t now) {
  if (!holder->is_running) {
    bool is_about_to_run = holder->waiting_since != 0 && need_of(holder) == 0 && precedes(holder, waiter, now);
    return !is_about_to_run;
  }

  /* A holder that is itself in line for room, behind the waiter, would only sit out its turn. */
  if (!holder->is_busy || is_in_need(holder)) {
    return true;
  }

  if (rank_of(waiter) != rank_of(holder)) {
    return rank_of(waiter) < rank_of(holder);
  }
  return now >= holder->turn_ends;
}

static int64_t offered_by(const struct swap_job *holder, const struct swap_job *waiter, int64_t now) {
  return gives_way(holder, waiter, now) ? evictable_for(holder, waiter) : 0;
}

static bool is_granted(const struct swap_gpu *gpu, const struct swap_job *waiter) {
  int64_t offered_bytes = 0;
  for (int i = 0; i < gpu->count; i++) {
    offered_bytes += offered_by(&gpu->jobs[i], waiter, gpu->now);
  }
  return offered_bytes >= excess_of(gpu, waiter);
}

/* Jobs that have already paused leave first, and then those that have been idle for longest. */
static bool leaves_before(const struct swap_job *a, const struct swap_job *b) {
  if (a->is_running != b->is_running) {
    return b->is_running;
  }
  if (a->active_at != b->active_at) {
    return a->active_at < b->active_at;
  }
  return a->key < b->key;
}

/* Returns what a job must move out. The waiter's excess stays the same while it fetches, and falls only as holders
 * evict, so the shares add up whenever each process happens to read the table. */
static int64_t share_of(const struct swap_gpu *gpu, const struct swap_job *holder) {
  const struct swap_job *waiter = next_job(gpu);
  if (!waiter || !is_granted(gpu, waiter)) {
    return 0;
  }

  int64_t bytes = excess_of(gpu, waiter);
  for (int i = 0; i < gpu->count; i++) {
    if (leaves_before(&gpu->jobs[i], holder)) {
      bytes -= offered_by(&gpu->jobs[i], waiter, gpu->now);
    }
  }
  return clamp_i64(bytes, 0, offered_by(holder, waiter, gpu->now));
}

static struct swap_job *find_job(struct swap_gpu *gpu, uint64_t key) {
  for (int i = 0; i < gpu->count; i++) {
    if (gpu->jobs[i].key == key) {
      return &gpu->jobs[i];
    }
  }
  return NULL;
}

static int64_t offered_by_row(const struct swap_job *job, const struct swap_row *row) {
  bool can_leave = row->phase != SWAP_STOPPED && (!job->is_stuck || row->phase >= SWAP_PAUSED);
  return can_leave ? row->movable_bytes : 0;
}

/* A job's processes on one GPU leave in the order of their PIDs. */
static int64_t share_of_row(struct swap_view view, const struct swap_job *job, const struct swap_row *row,
                            int64_t job_bytes) {
  for (int i = 0; i < view.count; i++) {
    const struct swap_row *peer = &view.rows[i];
    if (peer->job == row->job && peer->gpu == row->gpu && peer->pid < row->pid) {
      job_bytes -= offered_by_row(job, peer);
    }
  }
  return clamp_i64(job_bytes, 0, offered_by_row(job, row));
}

static bool is_anyone_waiting(struct swap_view view) {
  for (int i = 0; i < view.count; i++) {
    if (view.rows[i].waiting_since != 0) {
      return true;
    }
  }
  return false;
}

static int64_t delayed_bytes(const struct swap_gpu *gpu, const struct swap_job *waiter) {
  int64_t bytes = 0;
  for (int i = 0; i < gpu->count; i++) {
    if (&gpu->jobs[i] != waiter) {
      bytes += gpu->jobs[i].stopped_bytes + gpu->jobs[i].stuck_bytes + gpu->jobs[i].reserved_bytes;
    }
  }
  return bytes;
}

static int64_t movable_of_others(const struct swap_gpu *gpu, const struct swap_job *waiter) {
  int64_t bytes = 0;
  for (int i = 0; i < gpu->count; i++) {
    bytes += &gpu->jobs[i] != waiter ? gpu->jobs[i].movable_bytes : 0;
  }
  return bytes;
}

int64_t swap_slack_of(struct swap_view view, const struct swap_row *row, int64_t capacity_bytes) {
  struct swap_gpu gpu;
  swap_gpu_of(view, row->gpu, &gpu);
  struct swap_job *job = find_job(&gpu, row->job);
  if (!job) {
    return 0;
  }

  job->capacity_bytes = capacity_bytes;
  return max_i64(slack_of(&gpu, job), 0);
}

struct swap_plan swap_plan_of(struct swap_view view, const struct swap_row *row) {
  struct swap_plan plan = {0};
  if (!is_anyone_waiting(view)) {
    return plan;
  }

  struct swap_gpu gpu;
  swap_gpu_of(view, row->gpu, &gpu);
  const struct swap_job *job = find_job(&gpu, row->job);
  if (!job) {
    return plan;
  }

  plan.evict_bytes = share_of_row(view, job, row, share_of(&gpu, job));
  if (is_in_need(job)) {
    plan.is_in_need = true;
    plan.is_granted = next_job(&gpu) == job && is_granted(&gpu, job);
    plan.room_bytes = max_i64(job->capacity_bytes - gpu.held_bytes, 0);
    plan.excess_bytes = max_i64(excess_of(&gpu, job), 0);
    plan.unobtainable_bytes = unobtainable_of(&gpu, job);
    plan.impossible_bytes = max_i64(plan.unobtainable_bytes - delayed_bytes(&gpu, job), 0);
    plan.is_short_of_host_memory = plan.impossible_bytes > 0 && plan.excess_bytes <= movable_of_others(&gpu, job);
  }
  return plan;
}

static bool is_first_on_its_gpu(struct swap_view view, int index) {
  for (int i = 0; i < index; i++) {
    if (view.rows[i].job == view.rows[index].job && view.rows[i].gpu == view.rows[index].gpu) {
      return false;
    }
  }
  return true;
}

bool swap_job_is_asked(struct swap_view view, uint64_t key) {
  if (!is_anyone_waiting(view)) {
    return false;
  }

  for (int i = 0; i < view.count; i++) {
    if (view.rows[i].job != key || !is_first_on_its_gpu(view, i)) {
      continue;
    }

    struct swap_gpu gpu;
    swap_gpu_of(view, view.rows[i].gpu, &gpu);
    const struct swap_job *job = find_job(&gpu, key);
    if (job && share_of(&gpu, job) > 0) {
      return true;
    }
  }
  return false;
}

static bool is_memory_moving(struct swap_view view, uint64_t gpu) {
  for (int i = 0; i < view.count; i++) {
    const struct swap_row *row = &view.rows[i];
    bool is_trying = row->phase == SWAP_EVICTING || row->phase == SWAP_FETCHING;
    if (row->gpu == gpu && is_trying && !(row->flags & SWAP_IS_STALLED)) {
      return true;
    }
  }
  return false;
}

bool swap_job_is_queued(struct swap_view view, uint64_t key) {
  bool is_queued = false;
  for (int i = 0; i < view.count; i++) {
    if (view.rows[i].job != key || !is_first_on_its_gpu(view, i)) {
      continue;
    }

    struct swap_plan plan = swap_plan_of(view, &view.rows[i]);
    if (plan.unobtainable_bytes != 0) {
      return false;
    }
    is_queued |= plan.is_in_need && (!plan.is_granted || is_memory_moving(view, view.rows[i].gpu));
  }
  return is_queued;
}

bool swap_switch_is_likely(struct swap_view view, uint64_t gpu) {
  for (int i = 0; i < view.count; i++) {
    const struct swap_row *row = &view.rows[i];
    bool is_expected_back = row->swapped_bytes != 0 && view.now - row->active_at < SWAP_RETURN_TIME;
    if (row->gpu == gpu && (row->waiting_since != 0 || is_expected_back)) {
      return true;
    }
  }
  return false;
}

/* A stuck job is first in line, and so is no longer asked. It goes on draining, or it would lose that place. Its paused
 * processes do not wait for the others before they evict, or two stuck jobs would each hold what the other needs. */
enum swap_phase swap_next_phase(struct swap_process process) {
  if (!process.job_is_asked && !process.job.is_absent && !process.job.is_stuck) {
    return SWAP_RUNNING;
  }
  if (process.phase == SWAP_RUNNING || !process.is_drained) {
    return SWAP_DRAINING;
  }

  if (process.must_evict && (process.job.is_paused || process.job.is_stuck)) {
    return SWAP_EVICTING;
  }
  return process.may_fetch ? SWAP_FETCHING : SWAP_PAUSED;
}

bool swap_should_help_peer(const struct swap_job *job, int64_t now) {
  return job->draining_since != 0 && now - job->draining_since > SWAP_PEER_PATIENCE && !job->is_absent;
}

bool swap_should_help_self(const struct swap_job *job, int64_t draining_since, int64_t now) {
  int64_t age = now - draining_since;
  if (age < SWAP_OWN_PATIENCE || job->has_paused_caller) {
    return false;
  }

  int64_t doubled_at = SWAP_OWN_PATIENCE;
  while (doubled_at <= age / 2) {
    doubled_at *= 2;
  }
  return age - doubled_at < doubled_at / AGE_PER_REPRIEVE;
}

int64_t swap_free_bytes_for(struct swap_view view, uint64_t key, uint64_t gpu_key, int64_t free_bytes) {
  struct swap_gpu gpu;
  swap_gpu_of(view, gpu_key, &gpu);

  for (int i = 0; i < gpu.count; i++) {
    const struct swap_job *job = &gpu.jobs[i];
    free_bytes += job->key == key ? -job->swapped_bytes : min_i64(job->movable_bytes, job->host_room_bytes);
  }
  return max_i64(free_bytes, 0);
}

int64_t swap_reserved_by_others(struct swap_view view, uint64_t job, uint64_t gpu) {
  int64_t bytes = 0;
  for (int i = 0; i < view.count; i++) {
    const struct swap_row *row = &view.rows[i];
    bytes += row->gpu == gpu && row->job != job && row->phase != SWAP_STOPPED ? row->reserved_bytes : 0;
  }
  return bytes;
}

bool swap_may_grow(struct swap_view view, uint64_t key, uint64_t gpu_key, int64_t free_bytes, int64_t more_bytes) {
  struct swap_gpu gpu;
  swap_gpu_of(view, gpu_key, &gpu);
  const struct swap_job *grower = find_job(&gpu, key);
  if (!grower) {
    return true;
  }

  int64_t could_leave_bytes = max_i64(grower->host_room_bytes - grower->movable_bytes, 0);
  int64_t would_stay_bytes = more_bytes - could_leave_bytes;
  for (int i = 0; i < gpu.count && would_stay_bytes > 0; i++) {
    const struct swap_job *other = &gpu.jobs[i];
    bool has_memory = other->movable_bytes + other->swapped_bytes != 0;
    if (other != grower && has_memory &&
        swap_free_bytes_for(view, other->key, gpu_key, free_bytes) < would_stay_bytes) {
      return false;
    }
  }
  return true;
}
