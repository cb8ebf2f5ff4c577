#include "swapper.h"

#include <stdlib.h>

#include "../core/background.h"
#include "../core/clock.h"
#include "../core/fork.h"
#include "../core/log.h"
#include "../core/swapped.h"
#include "drainer.h"
#include "holders.h"
#include "mover.h"
#include "policy/patience.h"
#include "situation.h"

/* How long it sleeps, unless another process has news. */
#define SWITCHING_INTERVAL (1 * MILLISECONDS)
#define WAITING_INTERVAL (3 * MILLISECONDS)
#define ACTIVE_INTERVAL (10 * MILLISECONDS)
#define IDLE_INTERVAL (50 * MILLISECONDS)

/* Between moves it sees to other GPUs, lets frees through, and notices an exit. */
#define MAX_MOVE_TIME (500 * MILLISECONDS)

/* It reads the table between chunks, but no more often than this, since the link idles meanwhile. */
#define MOVE_UPDATE_INTERVAL (1 * MILLISECONDS)

#define MAX_FETCH_GAP (20 * MILLISECONDS)

/* A row may be missing for this long because the table was spoiled or removed, and not because its process has ended.
 */
#define HEALING_TIME (1 * SECONDS)

/* Host pages are given up this long after a move, a little at a time. */
#define HOST_PAGES_DELAY (1 * SECONDS)
#define HOST_PAGES_SLICE (2 * MILLISECONDS)

struct swapper_state {
  struct situation situation;
  struct patience patience;
  int64_t fetch_ns;          /* the time that it has spent fetching since it last ran */
  int64_t fetched_at;        /* when its last fetch ended */
  int64_t host_pages_due_at; /* 0 if there are none to give up */
  bool has_explained_limit;
};

static struct swapper_state *state;

/* For the program's threads. */
static atomic_bool has_neighbours;
static _Atomic int64_t swappable_bytes[MAX_GPUS];
static _Atomic int64_t reserved_by_others[MAX_GPUS];

static void forget_swapper(void) {
  state = NULL;
  has_neighbours = false;
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    swappable_bytes[device] = 0;
    reserved_by_others[device] = 0;
  }
}
AFTER_FORK(forget_swapper)

bool swapper_has_neighbours(void) {
  return has_neighbours;
}

bool swapper_could_swap_out(CUdevice device, int64_t more_bytes) {
  return movable_bytes[device] + more_bytes <= swappable_bytes[device];
}

int64_t swapper_reserved_by_others(CUdevice device) {
  return reserved_by_others[device];
}

/* ---- Moving ---- */

static bool must_evict(const struct gpu_situation *gpu, int64_t bytes_in_flight) {
  return gpu->device && gpu->plan.evict_bytes > bytes_in_flight;
}

static bool may_fetch(const struct gpu_situation *gpu) {
  return gpu->device && gpu->plan.is_granted && gpu->plan.room_bytes > 0 && swapped_bytes[gpu->device->device] != 0;
}

/* Returns the first device on which the process has memory to move that way, or NO_DEVICE. */
static CUdevice device_to_move(const struct situation *situation, bool to_device) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    const struct gpu_situation *gpu = &situation->gpus[device];
    if (to_device ? may_fetch(gpu) : must_evict(gpu, 0)) {
      return device;
    }
  }
  return NO_DEVICE;
}

/* The plan is older than the chunks that have been started or have landed since. */
static bool should_go_on(const struct gpu_situation *gpu, const struct move *move, int64_t bytes_since_plan) {
  if (!move->next) {
    return false;
  }
  if (move->to_device) {
    return may_fetch(gpu) && gpu->plan.room_bytes >= bytes_since_plan + (int64_t)move->next->bytes;
  }
  return must_evict(gpu, bytes_since_plan);
}

static void run_move(struct situation *situation, struct move *move) {
  const struct gpu_situation *gpu = &situation->gpus[move->device];
  int64_t deadline = now_ns() + MAX_MOVE_TIME;
  int64_t bytes_since_plan = 0;

  while (should_go_on(gpu, move, bytes_since_plan) && now_ns() < deadline) {
    bytes_since_plan += (int64_t)move->next->bytes;
    if (!move_next(move)) {
      return;
    }
    situation->is_stalled = false;

    if (now_ns() - situation->view.now >= MOVE_UPDATE_INTERVAL || !should_go_on(gpu, move, bytes_since_plan)) {
      situation_update(situation);
      bytes_since_plan = move->to_device ? 0 : move->bytes_in_flight;
    }
  }
}

/* A short gap between fetches is a wait for the eviction, and so part of the switch. A long one is a wait in line. */
static void note_fetch(int64_t began, int64_t ended) {
  bool continues = began - state->fetched_at < MAX_FETCH_GAP;
  state->fetch_ns += ended - (continues ? state->fetched_at : began);
  state->fetched_at = ended;
  state->host_pages_due_at = ended + HOST_PAGES_DELAY;
}

/* Returns true if anything moved. */
static bool move_memory(struct situation *situation, bool to_device) {
  CUdevice device = device_to_move(situation, to_device);
  int64_t began = now_ns();

  struct move move;
  move_begin(&move, device, to_device);
  run_move(situation, &move);
  CUresult error = move_end(&move);

  if (error != CUDA_SUCCESS) {
    log_message(LOG_ERROR, "cannot move memory %s device %d: CUDA error %d", to_device ? "to" : "from", device, error);
    situation->gpus[device].cannot_move |= !to_device;
  }
  if (error != CUDA_SUCCESS && to_device) {
    gate_refuse_all(error);
  }
  if (move.bytes_moved == 0) {
    return false;
  }

  log_message(LOG_DEBUG, "moved %lld MiB %s device %d in %.1f ms", (long long)(move.bytes_moved / MIB),
              to_device ? "to" : "from", device, (double)(now_ns() - began) / MILLISECONDS);
  if (to_device) {
    note_fetch(began, now_ns());
  }
  return true;
}

static void give_up_host_pages(int64_t now) {
  bool is_due = state->host_pages_due_at != 0 && (now >= state->host_pages_due_at || host_store_is_short());
  if (is_due && mover_give_up_host_pages(HOST_PAGES_SLICE)) {
    state->host_pages_due_at = now + HOST_PAGES_DELAY; /* a kernel may have refused some */
  }
}

/* ---- The gate ---- */

static bool is_whole(void) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    if (swapped_bytes[device] != 0) {
      return false;
    }
  }
  return true;
}

static void enter_phase(struct situation *situation, enum swap_phase phase) {
  int64_t now = situation->view.now;
  if (phase == SWAP_DRAINING && situation->phase != SWAP_DRAINING) {
    situation->draining_since = now;
  }
  if (phase == SWAP_RUNNING && state->fetch_ns != 0) {
    feedback_begin_turn(&situation->feedback, state->fetch_ns, now);
  }
  if (phase == SWAP_RUNNING || phase == SWAP_EVICTING) {
    state->fetch_ns = 0;
  }
  situation->is_stalled &= phase == situation->phase;
  situation->phase = phase;
}

/* Whatever the table says, no call is let through while any of the process's own memory is away. */
static void work_the_gate(struct situation *situation, const struct swap_job *job) {
  int64_t now = situation->view.now;
  bool is_draining = situation->phase == SWAP_DRAINING;
  bool helps_self = is_draining && swap_should_help_self(job, situation->draining_since, now);
  bool helps_peer = situation->phase == SWAP_PAUSED && swap_should_help_peer(job, now);

  bool opens = (situation->phase == SWAP_RUNNING || helps_self) && is_whole();
  bool closes = gate_is_open && !opens;
  gate_set_open(opens);

  bool admits_one = helps_peer && situation->gate.has_waiting_call && is_whole();
  if (admits_one) {
    gate_admit_one();
    enter_phase(situation, SWAP_DRAINING);
  }
  if (closes || admits_one) {
    drainer_wake();
  }
}

/* ---- Those that wait ---- */

static void explain_host_limit(const struct situation *situation, CUdevice device) {
  if (state->has_explained_limit) {
    return;
  }
  state->has_explained_limit = true;

  char holders[HOLDERS_TEXT_BYTES];
  holders_describe(situation->view, situation->own_count, holders);
  log_message(LOG_WARNING,
              "refused %lld MiB on device %d, for want of host memory to swap to: %s. Raise the jobs' "
              "GORUN_GPU_SWAP_LIMIT or their cgroups' memory, or end one of them",
              (long long)(situation->gate.request[device].bytes / MIB), device, holders);
}

static bool is_surely_impossible(const struct situation *situation, const struct gpu_situation *gpu) {
  int64_t now = situation->view.now;
  bool is_alone = situation->view.count == situation->own_count;
  return patience_has_settled(gpu->impossible_since, is_alone, now) && now - situation->row_lost_at >= HEALING_TIME;
}

static void answer_request(struct situation *situation, CUdevice device) {
  struct gpu_situation *gpu = &situation->gpus[device];
  int64_t bytes = situation->gate.request[device].bytes;
  struct swap_job job = situation_job(situation, device);

  bool has_room = gpu->plan.is_granted && job.swapped_bytes == 0 && gpu->plan.room_bytes >= bytes;
  if (!has_room && !is_surely_impossible(situation, gpu)) {
    return;
  }

  uint64_t gpu_key = swap_table_gpu_key(gpu->device->uuid);
  bool is_granted = has_room && swap_may_grow(situation->view, job.key, gpu_key, gpu->free_bytes, bytes);
  if (!is_granted && (has_room || gpu->plan.is_short_of_host_memory)) {
    explain_host_limit(situation, device);
  }

  gate_answer_request(device, is_granted ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY, gpu->has_all_it_can_get);
  gpu->blind_capacity_bytes = 0;
  gpu->impossible_since = 0;
}

static void bound_the_wait(const struct situation *situation) {
  int64_t since = situation->gate.waiting_since;
  int64_t now = situation->view.now;
  int64_t timeout_ns = config_get()->swap_timeout_seconds * SECONDS;
  bool is_queued = since != 0 && swap_job_is_queued(situation->view, swap_table_job_key());

  enum patience_verdict verdict = patience_observe(&state->patience, since, is_queued, timeout_ns, now);
  if (verdict == PATIENCE_WAIT) {
    return;
  }

  char holders[HOLDERS_TEXT_BYTES];
  holders_describe(situation->view, situation->own_count, holders);
  if (verdict == PATIENCE_WARN) {
    log_message(LOG_WARNING, "waiting for GPU memory: %s", holders);
    return;
  }

  log_message(LOG_ERROR,
              "out of memory after waiting %.1f s for the GPU's: %s. Resume or end the holder, or raise "
              "GORUN_GPU_SWAP_TIMEOUT",
              (double)(now - since) / SECONDS, holders);
  gate_refuse_all(CUDA_ERROR_OUT_OF_MEMORY);
}

static void serve_allocations(struct situation *situation) {
  has_neighbours = situation->has_neighbours;

  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    if (!situation->gpus[device].device) {
      continue;
    }

    struct swap_job job = situation_job(situation, device);
    swappable_bytes[device] = movable_bytes[device] + job.host_room_bytes - job.movable_bytes;
    uint64_t gpu_key = swap_table_gpu_key(situation->gpus[device].device->uuid);
    reserved_by_others[device] = swap_reserved_by_others(situation->view, job.key, gpu_key);
    if (situation->gate.request[device].bytes != 0) {
      answer_request(situation, device);
    }
  }
}

/* ---- The loop ---- */

static int64_t interval_of(const struct situation *situation) {
  if (situation->phase != SWAP_RUNNING && situation->phase != SWAP_PAUSED) {
    return SWITCHING_INTERVAL;
  }
  if (situation->is_anyone_waiting) {
    return WAITING_INTERVAL;
  }
  return situation->has_neighbours && situation->feedback.usage_ns != 0 ? ACTIVE_INTERVAL : IDLE_INTERVAL;
}

/* Returns how long to sleep. */
static int64_t take_step(struct situation *situation) {
  situation_update(situation);

  struct swap_process process = {
      .phase = situation->phase,
      .job = situation_job(situation, NO_DEVICE),
      .job_is_asked = swap_job_is_asked(situation->view, swap_table_job_key()),
      .is_drained = situation->gate.is_drained,
      .must_evict = device_to_move(situation, false) != NO_DEVICE,
      .may_fetch = device_to_move(situation, true) != NO_DEVICE,
  };
  enter_phase(situation, swap_next_phase(process));
  work_the_gate(situation, &process.job);
  serve_allocations(situation);
  bound_the_wait(situation);

  /* An eviction is published before it begins, so that the job's other processes do not resume meanwhile. */
  bool evicts = situation->phase == SWAP_EVICTING && process.phase == SWAP_EVICTING;
  if (evicts || situation->phase == SWAP_FETCHING) {
    situation->is_stalled = !move_memory(situation, !evicts);
    return situation->is_stalled ? SWITCHING_INTERVAL : 0;
  }

  give_up_host_pages(situation->view.now);
  return situation->phase != process.phase ? 0 : interval_of(situation);
}

static int64_t tick(void) {
  if (!state) {
    state = calloc(1, sizeof *state);
  }
  if (!state) {
    gate_refuse_all(CUDA_ERROR_OUT_OF_MEMORY);
    return IDLE_INTERVAL;
  }

  swap_contexts_hold();
  int64_t interval = take_step(&state->situation);
  swap_contexts_release();

  if (interval != 0) {
    table_wait(state->situation.snapshot.ticket, interval);
  }
  return 0;
}

static struct background_thread swapper = {.name = "gorun-swap", .tick = tick};

bool swapper_start(void) {
  return drainer_start() && background_start(&swapper);
}
