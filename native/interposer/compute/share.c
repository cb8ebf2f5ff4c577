#include "share.h"

#include "../core/arithmetic.h"
#include "../core/fork.h"
#include "../core/job.h"
#include "../core/log.h"
#include "policy/budget.h"
#include "policy/catch_up.h"
#include "policy/lease.h"

/* The region in GORUN_GPU_CLOCK_DIR, where the processes of all jobs publish their leases. Any job can write it, so
 * its content is untrusted. Only the sampler's thread uses these. */
static struct region clock_region = REGION_INITIALIZER(CONFIG_CLOCK_VARIABLE);
static struct shared_gpu *clock_gpus[MAX_GPUS];
static bool clock_has_failed;

static void leave_clock_region(void) {
  region_leave_after_fork(&clock_region);
}
AFTER_FORK(leave_clock_region)

static bool join_clock_region(const struct gpu *gpu) {
  if (!region_join(&clock_region, config_get()->clock_path)) {
    return false;
  }
  if (!clock_gpus[gpu->device]) {
    clock_gpus[gpu->device] = region_gpu(&clock_region, gpu->uuid);
  }
  return clock_gpus[gpu->device] != NULL;
}

/* Returns the GPU's record in the clock region, or null if there is no usable one. */
static struct shared_gpu *clock_gpu_of(const struct gpu *gpu) {
  if (config_get()->clock_path[0] == '\0' || clock_has_failed) {
    return NULL;
  }

  if (!join_clock_region(gpu)) {
    log_message(LOG_WARNING, "without the shared clock, all of this job's time in flight counts against its limit");
    clock_has_failed = true;
    return NULL;
  }
  return clock_gpus[gpu->device];
}

static struct lease read_lease(const struct shared_gpu *shared, unsigned slot) {
  struct lease lease;
  lease.busy_until = shared->busy_until[slot];
  lease.busy_since = shared->busy_since[slot];
  return lease;
}

/* Renews or ends this process's lease in a region. Returns the number of busy processes there, counting this one. */
static int publish_lease(const struct region *region, struct shared_gpu *shared, bool is_busy, int64_t now) {
  unsigned own_slot = (unsigned)region->slot;
  struct lease lease = lease_update(read_lease(shared, own_slot), is_busy, now);
  shared->busy_since[own_slot] = lease.busy_since;
  shared->busy_until[own_slot] = lease.busy_until;

  int busy_processes = 1;
  unsigned slots = region_slots_used(region);
  for (unsigned slot = 0; slot < slots; slot++) {
    if (slot != own_slot && lease_is_current(shared->busy_until[slot], now)) {
      busy_processes++;
    }
  }
  return busy_processes;
}

static void spend(struct shared_gpu *shared, int64_t cost_ns, int64_t now) {
  int64_t earned_at = shared->earned_at;
  while (!atomic_compare_exchange_weak(&shared->earned_at, &earned_at, budget_spend(earned_at, cost_ns, now))) {
    continue;
  }
}

void share_report(const struct gpu *gpu, bool is_busy, int64_t busy_ns, int64_t now) {
  int processes = publish_lease(&job_region, gpu->shared, is_busy, now);

  struct shared_gpu *clock_gpu = clock_gpu_of(gpu);
  if (clock_gpu) {
    processes = (int)max_i64(processes, publish_lease(&clock_region, clock_gpu, is_busy, now));
  }

  int64_t cost_ns = budget_cost(busy_ns, gpu->limits.compute_percent, processes);
  if (cost_ns != 0) {
    spend(gpu->shared, cost_ns, now);
  }
}

int64_t share_paused_since(const struct gpu *gpu, int64_t now) {
  struct shared_gpu *shared = gpu->shared;
  struct budget budget = {.earned_at = shared->earned_at, .paused_since = shared->paused_since};

  int64_t paused_since = budget_paused_since(budget, now);
  if (paused_since != budget.paused_since) {
    shared->paused_since = paused_since;
  }
  return paused_since;
}

int64_t share_remaining(const struct gpu *gpu, int64_t now) {
  return budget_remaining(gpu->shared->earned_at, gpu->limits.compute_percent, now);
}

bool share_is_busy(const struct gpu *gpu, int64_t now) {
  return lease_is_current(gpu->shared->busy_until[job_region.slot], now);
}

/* Returns the earlier of two times, where 0 means none. */
static int64_t earlier(int64_t a, int64_t b) {
  if (a == 0 || b == 0) {
    return a + b;
  }
  return min_i64(a, b);
}

/* Returns when the oldest stalled work on one GPU began, or 0. The process in ignored_slot is left out. */
static int64_t find_stalled_on(const struct shared_gpu *shared, int ignored_slot, int64_t idle_since, int64_t now) {
  int64_t paused_since = shared->paused_since;
  if (paused_since == 0) {
    return 0;
  }

  int64_t oldest = 0;
  unsigned slots = region_slots_used(&job_region);
  for (unsigned slot = 0; slot < slots; slot++) {
    struct lease peer = read_lease(shared, slot);
    if ((int)slot != ignored_slot && catch_up_peer_is_stalled(peer, paused_since, idle_since, now)) {
      oldest = earlier(oldest, peer.busy_since);
    }
  }
  return oldest;
}

int64_t share_find_stalled_peer(const struct gpu *gpu, int64_t idle_since, int64_t now) {
  int64_t oldest = 0;
  int gpus = region_gpus_used(&job_region);
  for (int index = 0; index < gpus; index++) {
    /* This process's own work on another GPU is a peer too. */
    const struct shared_gpu *shared = &job_region.file->gpus[index];
    int ignored_slot = shared == gpu->shared ? job_region.slot : NO_SLOT;
    oldest = earlier(oldest, find_stalled_on(shared, ignored_slot, idle_since, now));
  }
  return oldest;
}
