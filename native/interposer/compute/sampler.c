#include "sampler.h"

#include <sys/prctl.h>

#include "../core/background.h"
#include "../core/changes.h"
#include "../core/clock.h"
#include "../core/swapped.h"
#include "policy/sampling.h"
#include "share.h"
#include "usage.h"
#include "waits.h"

/* The kernel's default of 50 µs would be half of the shortest interval. */
#define TIMER_SLACK (5 * MICROSECONDS)
#define DEVICE_SCAN_INTERVAL (200 * MILLISECONDS)

static atomic_bool is_sleeping;

/* While scheduling is off no launch is looked at, so a GPU that the program goes on to use must be found here. Such a
 * program has no compute limit. */
static void join_devices_in_use(int64_t now) {
  static int64_t scanned_at;
  if (now - scanned_at < DEVICE_SCAN_INTERVAL) {
    return;
  }
  scanned_at = now;

  int devices = 0;
  REAL(cuDeviceGetCount, &devices);
  for (CUdevice device = 0; device < devices && device < MAX_GPUS; device++) {
    if (!tenant_of(device) && driver_primary_context_is_active(device)) {
      tenant_join(device, NULL, now);
    }
  }
}

/* Sets is_sleeping, unless a launch arrived during this sample. The flag is set before `launched` is read, and
 * sampler_watch does the reverse, so at least one of the two sees the other. */
static void try_to_sleep(void) {
  is_sleeping = true;
  for (struct tracked_stream *stream = streams_head; stream; stream = stream->next) {
    if (stream->launched) {
      is_sleeping = false;
      return;
    }
  }
}

static bool has_any_turn(const struct tenant *tenant) {
  bool has_turn = false;
  for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
    has_turn |= tenant_has_turn(tenant, resource);
  }
  return has_turn;
}

/* Reports whether the tenant's turn may be about to end, with another tenant waiting for that. */
static bool needs_urgent_sample(const struct tenant *tenant, int64_t now) {
  bool may_end = has_any_turn(tenant) && !tenant->is_launching;
  return may_end && neighbours_are_contending(&tenant->contender.row, tenant_view(tenant), now);
}

static int64_t mean_interval_for(const struct tenant *tenant, int64_t now) {
  if (needs_urgent_sample(tenant, now)) {
    return SAMPLING_URGENT_INTERVAL;
  }

  bool is_alone = neighbours_company(&tenant->contender.row, tenant_view(tenant), now) == QUEUE_ALONE;
  if (!is_alone || tenant->ceiling) {
    return SAMPLING_MEAN_INTERVAL;
  }
  return neighbours_count_processes(tenant_view(tenant), now) == 1 ? SAMPLING_LONE_INTERVAL : SAMPLING_RELAXED_INTERVAL;
}

static int64_t observe_tenants(void) {
  /* A priority matters only beside another tenant. A share needs a short queue even before one arrives. */
  bool is_wanted = changes_have_share() || swap_is_contended;
  bool any_watched = false;
  int64_t mean_interval = SAMPLING_LONE_INTERVAL;
  bool asks_between_steps = false;

  lock_acquire(&streams_lock);
  int64_t now = now_ns();

  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    struct tenant *tenant = tenant_of(device);
    if (!tenant) {
      continue;
    }

    tenant_check_table(tenant, now);
    tenant_read_table(tenant, share_remaining(tenant, now), now);
    any_watched |= usage_observe(tenant, false, now);

    is_wanted |= neighbours_want_turns(&tenant->contender.row, tenant_view(tenant), now);
    mean_interval = min_i64(mean_interval, mean_interval_for(tenant, now));
    asks_between_steps |= turns_end_with_steps(&tenant->contender, tenant_view(tenant), now);
    asks_between_steps |= share_pauses_between_steps(tenant);
  }
  waits_close_fast_paths = asks_between_steps;

  if (tenant_is_scheduled != is_wanted) {
    tenant_is_scheduled = is_wanted;
  }
  if (!is_wanted) {
    join_devices_in_use(now);
  }

  if (any_watched) {
    is_sleeping = false;
  } else {
    try_to_sleep();
  }
  lock_release(&streams_lock);

  return is_sleeping ? SAMPLING_IDLE_INTERVAL : sampling_next_interval(mean_interval, now);
}

static int64_t tick(void) {
  static __thread bool has_set_slack;
  if (!has_set_slack) {
    prctl(PR_SET_TIMERSLACK, (unsigned long)TIMER_SLACK);
    has_set_slack = true;
  }
  return observe_tenants();
}

static struct background_thread sampler = {.name = "gorun-compute", .tick = tick};

bool sampler_start(void) {
  return background_start(&sampler);
}

void sampler_apply_changes(void) {
  lock_acquire(&streams_lock);
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    struct tenant *tenant = tenant_of(device);
    const struct gpu *gpu;
    if (!tenant || gpu_find(device, &gpu) != CUDA_SUCCESS) {
      continue;
    }

    tenant_apply_limits(tenant, gpu);
    if (changes_want_scheduling() && sampler_start()) {
      tenant_is_scheduled = true;
    }
  }
  lock_release(&streams_lock);
}

void sampler_watch(struct tracked_stream *stream) {
  stream->launched = true;
  if (is_sleeping && atomic_exchange(&is_sleeping, false)) {
    background_wake(&sampler);
  }
}
