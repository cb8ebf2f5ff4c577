#include "account.h"

#include <string.h>

#include "../core/fork.h"
#include "../core/job.h"
#include "../core/log.h"
#include "../core/swapped.h"
#include "nvml_usage.h"
#include "policy/reconcile.h"

struct account accounts[MAX_GPUS];

static void forget_accounts(void) {
  memset(accounts, 0, sizeof accounts);
}
AFTER_FORK(forget_accounts)

static _Atomic int64_t *counter_of(const struct gpu *gpu, enum memory_kind kind) {
  struct account *account = &accounts[gpu->device];
  return kind == MEMORY_CONTEXT ? &account->context_bytes : &account->unbacked_bytes;
}

bool account_try_add(const struct gpu *gpu, enum memory_kind kind, uint64_t bytes) {
  if (bytes == 0) {
    return true;
  }
  if (kind == MEMORY_DEVICE) {
    return ledger_reserve(gpu, bytes);
  }

  /* The ledger and the kind's counter disagree for a moment. */
  account_begin_change(gpu);
  bool fits = ledger_reserve(gpu, bytes);
  if (fits) {
    *counter_of(gpu, kind) += (int64_t)bytes;
  }
  account_end_change(gpu);
  return fits;
}

void account_adjust(const struct gpu *gpu, enum memory_kind kind, int64_t bytes) {
  if (kind == MEMORY_DEVICE) {
    ledger_adjust(gpu, bytes);
    return;
  }

  account_begin_change(gpu);
  ledger_adjust(gpu, bytes);
  *counter_of(gpu, kind) += bytes;
  account_end_change(gpu);
}

void account_find_in_nvml(const struct gpu *gpu) {
  unsigned pid;
  CUstreamCaptureMode mode = driver_relax_capture_mode();
  bool found = nvml_find_own_pid(gpu, &pid);
  driver_restore_capture_mode(mode);

  if (!found) {
    log_message(LOG_INFO,
                "NVML does not show this process on device %d, so its context is estimated and its modules are not "
                "counted against the limit",
                gpu->device);
    return;
  }
  accounts[gpu->device].nvml_pid = pid;
  accounts[gpu->device].has_nvml_pid = true;
}

static uint64_t total_of(const struct change_count *count) {
  return count->unlocked + count->locked;
}

void account_reconcile(const struct gpu *gpu) {
  struct account *account = &accounts[gpu->device];
  if (!account->has_nvml_pid || swapped_bytes[gpu->device] != 0) {
    return; /* NVML's figure leaves out what is swapped */
  }

  uint64_t changes_before = total_of(&account->changes_ended);
  int64_t context_estimate = account->context_bytes;
  int64_t other_kinds = context_estimate + account->unbacked_bytes + account->overhead_bytes;
  int64_t allocated_bytes = (int64_t)job_own_memory(gpu->device) - other_kinds;
  uint64_t nvml_bytes;
  if (!nvml_process_usage(gpu, account->nvml_pid, &nvml_bytes)) {
    return;
  }
  if (total_of(&account->changes_begun) != changes_before || swapped_bytes[gpu->device] != 0) {
    return; /* the three figures may be from different moments */
  }

  int64_t overhead = reconcile_overhead(nvml_bytes, allocated_bytes, context_estimate);
  ledger_adjust(gpu, overhead - account->overhead_bytes);
  account->overhead_bytes = overhead;
}
