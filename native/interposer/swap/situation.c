#include "situation.h"

#include <string.h>
#include <unistd.h>

#include "../compute/streams.h"
#include "../core/changes.h"
#include "../core/identity.h"
#include "../core/swapped.h"
#include "host_store.h"

#define RENEWAL_INTERVAL (SWAP_LEASE / 5)

/* A process that is waiting for a long kernel, or a preempted one, makes no calls, but is not idle. */
static bool has_work_in_flight(void) {
  bool has_work = false;

  lock_acquire(&streams_lock);
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    const struct tenant *tenant = tenant_of(device);
    has_work |= tenant && tenant->is_preempted;
    for (enum resource resource = 0; tenant && resource < RESOURCE_COUNT; resource++) {
      has_work |= tenant->has_work[resource];
    }
  }
  lock_release(&streams_lock);
  return has_work;
}

static bool is_switch_in_progress(const struct situation *situation) {
  for (int i = 0; i < situation->view.count; i++) {
    enum swap_phase phase = situation->view.rows[i].phase;
    if (phase == SWAP_DRAINING || phase == SWAP_EVICTING || phase == SWAP_FETCHING) {
      return true;
    }
  }
  return false;
}

static void observe_process(struct situation *situation) {
  int64_t now = situation->snapshot.now;
  bool was_waiting = situation->gate.waiting_since != 0;
  gate_observe(&situation->gate);

  bool has_returned = situation->gate.has_waiting_call && !was_waiting && !situation->feedback.is_busy;
  if (has_returned) {
    feedback_note_return(&situation->feedback, is_switch_in_progress(situation), now);
  }

  bool has_worked = situation->gate.has_worked || (!situation->gate.is_drained && has_work_in_flight());
  feedback_observe(&situation->feedback, has_worked, situation->gate.waiting_since, now);
}

static struct swap_row describe_process(const struct situation *situation) {
  const struct feedback *feedback = &situation->feedback;

  struct swap_row row = {
      .magic = SWAP_ROW_MAGIC,
      .job = swap_table_job_key(),
      .alive_until = situation->snapshot.now + SWAP_LEASE,
      .active_at = feedback->active_at,
      .waiting_since = situation->gate.waiting_since,
      .draining_since = situation->phase == SWAP_DRAINING ? situation->draining_since : 0,
      .turn_ends = feedback_turn_ends(feedback),
      .host_limit_bytes = host_store_limit_bytes(),
      .host_spare_bytes = host_store_spare_bytes(),
      .pid = getpid(),
      .uid = getuid(),
      .priority = (uint32_t)changes_priority(),
      .level = (uint32_t)feedback_level(feedback),
      .phase = situation->phase,
      .flags = (feedback->is_busy ? SWAP_IS_BUSY : 0) | (feedback->is_overdue ? SWAP_IS_OVERDUE : 0),
  };

  if (situation->is_stalled) {
    row.flags |= SWAP_IS_STALLED;
  }

  const char *name = identity_name();
  memcpy(row.name, name, strnlen(name, sizeof row.name));
  return row;
}

static void describe_memory(const struct situation *situation, CUdevice device, struct swap_row *row) {
  const struct gpu_situation *gpu = &situation->gpus[device];

  row->gpu = swap_table_gpu_key(gpu->device->uuid);
  memcpy(row->uuid, gpu->device->uuid, sizeof row->uuid);
  row->movable_bytes = movable_bytes[device];
  row->swapped_bytes = swapped_bytes[device];
  row->fixed_bytes = fixed_bytes[device];
  row->wanted_bytes = situation->gate.request[device].bytes;
  row->reserved_bytes = situation->gate.reserved_bytes[device];

  if (gpu->cannot_move || !swap_context_of(device)) {
    row->fixed_bytes += row->movable_bytes;
    row->movable_bytes = 0;
  }
}

/* Returns what the swapping jobs can have of a GPU in all. The table was read before the driver is asked, so a chunk
 * that has just left is counted twice and not missed, and nobody moves out too much.
 *
 * Without NVML, a process that wants room for its first context cannot ask. It takes the GPU as full when it began. */
static int64_t capacity_of(struct gpu_situation *gpu, struct swap_view view, const struct swap_row *row) {
  int64_t movable_total = 0;
  for (int i = 0; i < view.count; i++) {
    movable_total += view.rows[i].gpu == row->gpu ? view.rows[i].movable_bytes : 0;
  }

  gpu->free_bytes = swap_device_free_bytes(gpu->device->device);
  if (gpu->free_bytes >= 0) {
    return gpu->free_bytes + movable_total;
  }

  if (gpu->blind_capacity_bytes == 0) {
    gpu->blind_capacity_bytes = movable_total;
  }
  gpu->free_bytes = max_i64(gpu->blind_capacity_bytes - movable_total, 0);
  return gpu->blind_capacity_bytes;
}

/* Gives the row its capacity, less the headroom, if its job is waiting for memory on that GPU. */
static void describe_need(struct situation *situation, CUdevice device, struct swap_row *row) {
  struct gpu_situation *gpu = &situation->gpus[device];
  if (row->swapped_bytes + row->wanted_bytes == 0 || situation_job(situation, device).waiting_since == 0) {
    gpu->blind_capacity_bytes = 0;
    return;
  }

  int64_t capacity_bytes = capacity_of(gpu, situation->view, row);
  int64_t headroom_bytes = gpu->device->headroom_bytes + situation->gate.request[device].extra_bytes;
  int64_t slack_bytes = swap_slack_of(situation->view, row, capacity_bytes);

  gpu->has_all_it_can_get = slack_bytes <= headroom_bytes;
  row->capacity_bytes = clamp_i64(capacity_bytes - min_i64(headroom_bytes, slack_bytes), 1, SWAP_MAX_BYTES);
}

/* Reports whether anyone's plan could change with the row. */
static bool is_news(const struct swap_row *before, const struct swap_row *after) {
  bool has_same_state = before->phase == after->phase && before->flags == after->flags &&
                        before->level == after->level && before->waiting_since == after->waiting_since;
  bool has_same_memory = before->movable_bytes == after->movable_bytes && before->fixed_bytes == after->fixed_bytes &&
                         before->swapped_bytes == after->swapped_bytes && before->wanted_bytes == after->wanted_bytes &&
                         before->reserved_bytes == after->reserved_bytes;
  return !has_same_state || !has_same_memory || (before->capacity_bytes == 0) != (after->capacity_bytes == 0);
}

/* Returns true if others should hear of it at once. */
static bool publish(struct situation *situation, struct gpu_situation *gpu, const struct swap_row *row) {
  bool has_news = is_news(&gpu->published_row, row);
  bool is_due = row->alive_until - gpu->published_row.alive_until >= RENEWAL_INTERVAL;
  if (!gpu->device->is_shared || !(has_news || is_due || situation->is_anyone_waiting)) {
    return false;
  }

  bool was_waiting = gpu->published_row.waiting_since != 0;
  swap_table_write(gpu->device->device, row);
  gpu->published_row = *row;
  return has_news && (situation->is_anyone_waiting || was_waiting);
}

static void look_at_others(struct situation *situation) {
  struct swap_view view = situation->view;
  situation->has_neighbours = false;
  situation->is_anyone_waiting = false;

  for (int i = 0; i < view.count; i++) {
    const struct swap_row *row = &view.rows[i];
    situation->is_anyone_waiting |= row->waiting_since != 0;

    for (int own = 0; own < situation->own_count; own++) {
      bool is_on_own_gpu = row->gpu == view.rows[own].gpu;
      situation->has_neighbours |= is_on_own_gpu && row->job != view.rows[own].job;
    }
  }

  bool is_contended = false;
  for (int own = 0; own < situation->own_count; own++) {
    is_contended |= swap_switch_is_likely(view, view.rows[own].gpu);
  }
  swap_is_contended = is_contended && situation->has_neighbours;
}

static void make_plan(struct gpu_situation *gpu, struct swap_view view, const struct swap_row *row) {
  gpu->plan = swap_plan_of(view, row);
  if (gpu->plan.impossible_bytes == 0) {
    gpu->impossible_since = 0;
  } else if (gpu->impossible_since == 0) {
    gpu->impossible_since = view.now;
  }
}

void situation_update(struct situation *situation) {
  int rows_before = situation->snapshot.other_count;
  swap_table_read(&situation->snapshot);
  if (situation->snapshot.other_count < rows_before) {
    situation->row_lost_at = situation->snapshot.now;
  }
  observe_process(situation);

  struct swap_row process = describe_process(situation);
  struct swap_row rows[MAX_GPUS];
  CUdevice devices[MAX_GPUS];
  int count = 0;
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    situation->gpus[device].device = swap_device_get(device);
    if (situation->gpus[device].device) {
      rows[count] = process;
      describe_memory(situation, device, &rows[count]);
      devices[count++] = device;
    }
  }

  situation->own_count = count;
  situation->view = swap_table_view(&situation->snapshot, rows, count);
  look_at_others(situation);
  for (int i = 0; i < count; i++) {
    describe_need(situation, devices[i], &rows[i]);
  }

  bool has_news = false;
  situation->view = swap_table_view(&situation->snapshot, rows, count);
  for (int i = 0; i < count; i++) {
    has_news |= publish(situation, &situation->gpus[devices[i]], &rows[i]);
    make_plan(&situation->gpus[devices[i]], situation->view, &rows[i]);
  }
  if (has_news) {
    swap_table_wake();
  }
}

struct swap_job situation_job(const struct situation *situation, CUdevice device) {
  const struct swap_device *found = device != NO_DEVICE ? situation->gpus[device].device : NULL;
  return swap_job_of(situation->view, swap_table_job_key(), found ? swap_table_gpu_key(found->uuid) : 0);
}
