#include "cap.h"

#include "../core/arithmetic.h"
#include "../core/background.h"
#include "../core/clock.h"
#include "../core/fork.h"
#include "../core/lock.h"
#include "../core/log.h"
#include "graphs.h"
#include "policy/reconcile.h"
#include "pools.h"

atomic_bool cap_is_refreshing[MAX_GPUS];
_Atomic uint64_t cap_refusals[MAX_GPUS];

static struct lock refresh_locks[MAX_GPUS] = LOCKS_INITIALIZER(MAX_GPUS, LOCK_REFRESH);

static void stop_refreshing(void) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    cap_is_refreshing[device] = false;
    cap_refusals[device] = 0;
    lock_reset(&refresh_locks[device]);
  }
}
AFTER_FORK(stop_refreshing)

static void refresh(const struct gpu *gpu, bool trim) {
  CUstreamCaptureMode mode = driver_relax_capture_mode();
  lock_acquire(&refresh_locks[gpu->device]);

  pools_refresh(gpu, trim);
  graphs_refresh(gpu, trim);
  account_reconcile(gpu);

  lock_release(&refresh_locks[gpu->device]);
  driver_restore_capture_mode(mode);
}

void cap_refresh(const struct gpu *gpu) {
  refresh(gpu, false);
}

void cap_make_room(const struct gpu *gpu) {
  refresh(gpu, true);
}

static inline bool try_admit(const struct gpu *gpu, enum memory_kind kind, uint64_t bytes) {
  account_begin_change(gpu);
  if (account_try_add(gpu, kind, bytes)) {
    return true;
  }
  account_end_change(gpu);
  return false;
}

void cap_record_refusal(const struct gpu *gpu, uint64_t bytes) {
  bool is_first = cap_refusals[gpu->device]++ == 0;
  uint64_t job_bytes = ledger_total(gpu->shared);
  log_message(LOG_INFO, "refused %llu bytes on device %d: the job uses %llu of %llu", (unsigned long long)bytes,
              gpu->device, (unsigned long long)job_bytes, (unsigned long long)gpu->limits.memory_bytes);

  uint64_t others_bytes = subtract_or_zero(job_bytes, job_own_memory(gpu->device));
  if (is_first && others_bytes != 0 && config_get()->has_default_cache) {
    log_message(LOG_WARNING,
                "out of memory on device %d, where %llu MiB of other processes count against this one's cap, because "
                "they all use the default cache file; give each job its own " CONFIG_CACHE_VARIABLE,
                gpu->device, others_bytes / MIB);
  }
}

bool cap_admit(const struct gpu *gpu, enum memory_kind kind, uint64_t bytes) {
  if (try_admit(gpu, kind, bytes)) {
    return true;
  }

  cap_make_room(gpu);
  if (try_admit(gpu, kind, bytes)) {
    return true;
  }

  cap_record_refusal(gpu, bytes);
  return false;
}

static int64_t refresh_every_gpu(void) {
  int64_t began = now_ns();
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    if (cap_is_refreshing[device]) {
      cap_refresh(gpu_get(device));
    }
  }
  return reconcile_interval(now_ns() - began);
}

static struct background_thread refresher = {.name = "gorun-memory", .tick = refresh_every_gpu};

void cap_start_refreshing(const struct gpu *gpu) {
  if (atomic_exchange(&cap_is_refreshing[gpu->device], true)) {
    return;
  }
  account_find_in_nvml(gpu);
  background_start(&refresher);
}
