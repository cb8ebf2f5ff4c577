#include "account.h"

#include <string.h>

#include "arithmetic.h"
#include "background.h"
#include "clock.h"
#include "fork.h"
#include "ledger.h"
#include "usage.h"

#define RECONCILE_EVERY (250 * MILLISECONDS)

static struct account {
  _Atomic int64_t charged[CHARGE_KINDS];
  _Atomic uint64_t begun, ended;   /* changes */
  _Atomic(const struct gpu *) gpu; /* set once open */
  _Atomic int64_t pid;             /* one more than the PID by which NVML knows this process, or 0 */
  _Atomic int64_t overhead;        /* charged to match the driver's figure */
} accounts[MAX_GPUS];

static pthread_mutex_t reconciling = PTHREAD_MUTEX_INITIALIZER;

static void forget_accounts(void) {
  memset(accounts, 0, sizeof accounts);
  pthread_mutex_init(&reconciling, NULL);
}
AFTER_FORK(forget_accounts)

void account_begin(const struct gpu *gpu) {
  accounts[gpu->device].begun++;
}

void account_end(const struct gpu *gpu) {
  accounts[gpu->device].ended++;
}

void account_adjust(const struct gpu *gpu, enum charge_kind kind, int64_t bytes) {
  accounts[gpu->device].charged[kind] += bytes;
  ledger_adjust(gpu, bytes);
}

bool account_try(const struct gpu *gpu, enum charge_kind kind, uint64_t bytes) {
  if (bytes && !ledger_reserve(gpu, bytes)) {
    return false;
  }
  accounts[gpu->device].charged[kind] += (int64_t)bytes;
  return true;
}

bool account_admit(const struct gpu *gpu, enum charge_kind kind, uint64_t bytes) {
  for (int attempt = 0; attempt < 2; attempt++) {
    if (attempt) {
      account_refresh(gpu, true);
    }
    account_begin(gpu);
    if (account_try(gpu, kind, bytes)) {
      return true;
    }
    account_end(gpu);
  }
  say(LOG_INFO, "refused %llu bytes on device %d: the job holds %llu of %llu", (unsigned long long)bytes, gpu->device,
      (unsigned long long)ledger_total(gpu->shared), (unsigned long long)gpu->limits.memory);
  return false;
}

static void reconcile(const struct gpu *gpu) {
  struct account *account = &accounts[gpu->device];
  uint64_t ended = account->ended, figure;
  int64_t context = account->charged[CHARGE_CONTEXT], expected = context + account->charged[CHARGE_DEVICE];
  if (!account->pid || !driver_usage(gpu, account->pid - 1, &figure) || account->begun != ended) {
    return;
  }
  /* An allocation stays charged even if the figure should leave it out. */
  int64_t overhead = larger((int64_t)figure - expected, figure ? -context : 0);
  ledger_adjust(gpu, overhead - account->overhead);
  account->overhead = overhead;
}

void account_refresh(const struct gpu *gpu, bool trim) {
  CUstreamCaptureMode mode = relax_capture();
  pthread_mutex_lock(&reconciling);
  refresh_pools(gpu, trim);
  refresh_graph_memory(gpu, trim);
  reconcile(gpu);
  pthread_mutex_unlock(&reconciling);
  restore_capture(mode);
}

static int64_t refresh_all(void) {
  int64_t began = now_ns();
  for (int i = 0; i < MAX_GPUS; i++) {
    if (accounts[i].gpu) {
      account_refresh(accounts[i].gpu, false);
    }
  }
  /* NVML slows down with many processes on the GPU; it gets at most a hundredth of the time. */
  return smaller(larger(RECONCILE_EVERY, 100 * (now_ns() - began)), 10 * SECONDS);
}

bool account_is_open(const struct gpu *gpu) {
  return accounts[gpu->device].gpu;
}

void account_open(const struct gpu *gpu) {
  static struct background reconciler = {.name = "gorun-memory", .tick = refresh_all};
  struct account *account = &accounts[gpu->device];
  if (atomic_exchange(&account->gpu, gpu)) {
    return;
  }
  unsigned pid;
  CUstreamCaptureMode mode = relax_capture();
  if (find_own_entry(gpu, &pid)) {
    account->pid = (int64_t)pid + 1;
  } else {
    say(LOG_INFO,
        "NVML does not show this process on device %d, so its context is estimated and its modules are not charged",
        gpu->device);
  }
  restore_capture(mode);
  background_start(&reconciler);
}
