/* Using t of the GPU at a share s moves paid_until on by t/s, from no earlier than WINDOW ago. So a
 * job that stays within its share over every WINDOW never owes anything. */
#include "share.h"

#include "arithmetic.h"
#include "clock.h"
#include "fork.h"

#define WINDOW (100 * MILLISECONDS)
/* A hold lasts until this much is saved up, so that work runs in stretches long enough to measure. */
#define SAVE_UP (25 * MILLISECONDS)
/* Debt past this is forgiven, which bounds every hold. */
#define LONGEST_DEBT (10 * SECONDS)
/* A process that is killed or stopped counts as in flight for this long. */
#define LEASE (10 * MILLISECONDS)

static struct region clock_region = {.slot = -1};
static bool clock_failed;
static struct shared_gpu *clocks[MAX_GPUS];

static void leave_clock(void) {
  clock_region.slot = -1;
}
AFTER_FORK(leave_clock)

static struct shared_gpu *clock_of(const struct gpu *gpu) {
  if (!*settings()->clock_path || clock_failed) {
    return NULL;
  }
  if (clock_region.slot < 0) {
    clock_failed = !region_join(&clock_region, settings()->clock_path);
  }
  if (!clock_failed && !clocks[gpu->device]) {
    clock_failed = !(clocks[gpu->device] = region_gpu(&clock_region, gpu->uuid));
  }
  if (clock_failed) {
    say(LOG_WARNING, "without the shared clock, this job is charged its wall time in flight");
  }
  return clock_failed ? NULL : clocks[gpu->device];
}

/* A file may be older than the boot, and another job may write anything in the clock. */
static bool is_current(int64_t lease, int64_t now) {
  return lease > now && lease - now < SECONDS;
}

/* Renews or ends our lease, and counts the processes in flight, with us among them. */
static int publish(const struct region *region, struct shared_gpu *shared, bool busy, int64_t now) {
  int in_flight = 1;
  if (!shared->busy_until[region->slot]) {
    shared->busy_since[region->slot] = now;
  }
  shared->busy_until[region->slot] = busy ? now + LEASE : 0;
  for (unsigned slot = 0, slots = region_slots(region); slot < slots; slot++) {
    in_flight += (int)slot != region->slot && is_current(shared->busy_until[slot], now);
  }
  return in_flight;
}

static int64_t within_window(int64_t paid_until, int64_t now) {
  return paid_until < now - WINDOW || paid_until > now + 2 * LONGEST_DEBT ? now - WINDOW : paid_until;
}

void share_report(const struct gpu *gpu, bool busy, int64_t in_flight_ns, int64_t now) {
  int sharing = publish(&job_region, gpu->shared, busy, now);
  struct shared_gpu *clock = clock_of(gpu);
  if (clock) {
    sharing = (int)larger(sharing, publish(&clock_region, clock, busy, now));
  }
  int64_t cost = in_flight_ns * 100 / gpu->limits.compute / sharing, paid_until = gpu->shared->paid_until;
  while (cost && !atomic_compare_exchange_weak(&gpu->shared->paid_until, &paid_until,
                                               smaller(within_window(paid_until, now) + cost, now + LONGEST_DEBT))) {
    continue;
  }
}

int64_t share_held_since(const struct gpu *gpu, int64_t now) {
  int64_t debt = within_window(gpu->shared->paid_until, now) - now, since = gpu->shared->held_since;
  if (since && debt <= -SAVE_UP) {
    return gpu->shared->held_since = 0;
  }
  if (!since && debt > 0) {
    return gpu->shared->held_since = now;
  }
  return since;
}

int64_t share_credit(const struct gpu *gpu, int64_t now) {
  return larger(now - within_window(gpu->shared->paid_until, now), 0) * gpu->limits.compute /
         (100 - gpu->limits.compute);
}

int64_t share_stuck_peer(const struct gpu *gpu, int64_t seen_after, int64_t now) {
  int64_t oldest = 0;
  for (int i = 0; i < REGION_GPUS && job_region.file->gpu_keys[i]; i++) {
    struct shared_gpu *shared = &job_region.file->gpus[i];
    int64_t held_since = shared->held_since;
    for (unsigned slot = 0, slots = region_slots(&job_region); held_since && slot < slots; slot++) {
      int64_t lease = shared->busy_until[slot], seen = lease - LEASE, began = shared->busy_since[slot];
      bool is_ours = shared == gpu->shared && (int)slot == job_region.slot;
      if (!is_ours && is_current(lease, now) && seen > seen_after && seen - began > (now - held_since) / 4 &&
          (!oldest || began < oldest)) {
        oldest = began;
      }
    }
  }
  return oldest;
}

bool share_own_busy(const struct gpu *gpu, int64_t now) {
  return is_current(gpu->shared->busy_until[job_region.slot], now);
}
