#include "share.h"

#include "../core/job.h"
#include "policy/budget.h"

/* Renews or ends this process's lease. Returns the number of the job's busy processes, counting this one. */
static int publish_lease(struct shared_gpu *shared, bool is_busy, int64_t now) {
  unsigned own_slot = (unsigned)job_region.slot;
  shared->busy_until[own_slot] = is_busy ? now + LEASE_DURATION : 0;

  int busy_processes = 1;
  unsigned slots = region_slots_used(&job_region);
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

void share_report(const struct tenant *tenant, bool is_busy, int64_t busy_ns, int64_t now) {
  const struct gpu *gpu = tenant->ceiling;
  if (!gpu) {
    return;
  }

  int processes = publish_lease(gpu->shared, is_busy, now);
  int64_t cost_ns = budget_cost(busy_ns, tenant->contender.row.share_percent, processes);
  if (cost_ns != 0) {
    spend(gpu->shared, cost_ns, now);
  }
}

int64_t share_pause_left(const struct tenant *tenant, int64_t now) {
  if (!tenant->ceiling) {
    return 0;
  }

  struct shared_gpu *shared = tenant->ceiling->shared;
  struct budget budget = {.earned_at = shared->earned_at, .paused_since = shared->paused_since};

  const struct contender *contender = &tenant->contender;
  struct budget_pacing pacing = budget_choose_pacing(&tenant->steps, contender->is_between_steps,
                                                     contender->row.share_percent, tenant->waited_at, now);

  int64_t paused_since = budget_paused_since(budget, pacing, now);
  if (paused_since != budget.paused_since) {
    shared->paused_since = paused_since;
  }
  return paused_since != 0 ? budget_pause_left(budget.earned_at, pacing.margin_ns, now) : 0;
}

bool share_pauses_between_steps(const struct tenant *tenant) {
  return tenant->ceiling && budget_pauses_between_steps(&tenant->steps);
}

int64_t share_remaining(const struct tenant *tenant, int64_t now) {
  const struct gpu *gpu = tenant->ceiling;
  return gpu ? budget_remaining(gpu->shared->earned_at, tenant->contender.row.share_percent, now) : INT64_MAX;
}
