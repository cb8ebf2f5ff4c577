/* What this process has counted against the memory limit of each GPU, by kind. Every change also goes to the ledger.
 *
 * A call that takes memory is counted before it reaches the driver. What the driver takes for itself (modules,
 * stacks, padding) shows in no call, so the account is also reconciled with NVML's figure for the process. */
#ifndef GORUN_ACCOUNT_H
#define GORUN_ACCOUNT_H

#include "ledger.h"

enum memory_kind {
  MEMORY_DEVICE,   /* memory that NVML's figure includes */
  MEMORY_UNBACKED, /* memory that it may not include: managed, or reserved for a graph */
  MEMORY_CONTEXT,  /* an estimate, which NVML's figure may lower */
};

/* Counts changes in two parts, because an atomic increment takes a large part of an allocation's time. */
struct change_count {
  _Atomic uint64_t unlocked;
  _Atomic uint64_t locked; /* written only under LOCK_ALLOCATIONS, so a plain increment is enough */
};

struct account {
  /* The rest of what the process has in the ledger is MEMORY_DEVICE, so the usual allocation updates one counter. */
  _Atomic int64_t unbacked_bytes;
  _Atomic int64_t context_bytes;
  _Atomic int64_t overhead_bytes; /* counted in order to match NVML's figure */

  struct change_count changes_begun;
  struct change_count changes_ended;
  atomic_uint nvml_pid;     /* the PID by which NVML knows this process ... */
  atomic_bool has_nvml_pid; /* ... once it has been found */
};

/* By device. Change it only through the functions below. */
extern __attribute__((visibility("hidden"))) struct account accounts[MAX_GPUS];

/* A driver call that changes the process's memory, and the counting of it, go between these two. The account is not
 * reconciled meanwhile, since it and NVML would disagree. */
static inline void account_begin_change(const struct gpu *gpu) {
  accounts[gpu->device].changes_begun.unlocked++;
}

static inline void account_end_change(const struct gpu *gpu) {
  accounts[gpu->device].changes_ended.unlocked++;
}

/* The same, for a caller that holds LOCK_ALLOCATIONS. A change may begin with one form and end with the other. */
static inline void account_begin_change_locked(const struct gpu *gpu) {
  _Atomic uint64_t *count = &accounts[gpu->device].changes_begun.locked;
  atomic_store_explicit(count, *count + 1, memory_order_release);
}

static inline void account_end_change_locked(const struct gpu *gpu) {
  _Atomic uint64_t *count = &accounts[gpu->device].changes_ended.locked;
  atomic_store_explicit(count, *count + 1, memory_order_release);
}

/* Counts bytes if the job then stays within its limit. Returns false if it would not. */
bool account_try_add(const struct gpu *gpu, enum memory_kind kind, uint64_t bytes);

/* Counts a change that has already happened, whatever the limit. Negative bytes have been freed. */
void account_adjust(const struct gpu *gpu, enum memory_kind kind, int64_t bytes);

/* Finds this process in NVML's list, which makes reconciling possible. A context of the GPU must be current. */
void account_find_in_nvml(const struct gpu *gpu);

/* Corrects the account to match NVML's figure, unless a change is in progress. The caller serialises calls. */
void account_reconcile(const struct gpu *gpu);

#endif
