#include "account.h"

#include <string.h>

#include "../core/fork.h"
#include "../core/log.h"
#include "../core/swapped.h"
#include "nvml_usage.h"
#include "policy/reconcile.h"

struct account accounts[MAX_GPUS];

static void forget_accounts(void) {
  memset(accounts, 0, sizeof accounts);
}
AFTER_FORK(forget_accounts)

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

void account_reconcile(const struct gpu *gpu) {
  struct account *account = &accounts[gpu->device];
  if (!account->has_nvml_pid || swapped_bytes[gpu->device] != 0) {
    return; /* NVML's figure leaves out what is swapped */
  }

  uint64_t changes_before = account->changes_ended;
  int64_t context_estimate = account->bytes[MEMORY_CONTEXT];
  int64_t allocated_bytes = account->bytes[MEMORY_DEVICE];
  uint64_t nvml_bytes;
  if (!nvml_process_usage(gpu, account->nvml_pid, &nvml_bytes)) {
    return;
  }
  if (account->changes_begun != changes_before || swapped_bytes[gpu->device] != 0) {
    return; /* the three figures may be from different moments */
  }

  int64_t overhead = reconcile_overhead(nvml_bytes, allocated_bytes, context_estimate);
  ledger_adjust(gpu, overhead - account->overhead_bytes);
  account->overhead_bytes = overhead;
}
