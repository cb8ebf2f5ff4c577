/* What this process is charged on a GPU.
 *
 * Every call that takes memory is charged before it reaches the driver. What the driver takes for
 * itself (modules, stacks, padding) shows in no call, so the account is also reconciled with NVML's
 * figure for the process: a few times a second, and before any refusal or report. */
#ifndef GORUN_ACCOUNT_H
#define GORUN_ACCOUNT_H

#include "arithmetic.h"
#include "gpu.h"

enum charge_kind {
  CHARGE_DEVICE,   /* memory that the driver's figure includes */
  CHARGE_UNBACKED, /* memory that it may not: managed, or promised to a graph */
  CHARGE_CONTEXT,  /* an estimate, which the driver's figure may lower */
  CHARGE_KINDS
};

/* What the driver sets aside for an allocation: a large one takes whole pages of 2 MiB. */
static inline uint64_t allocation_size(uint64_t bytes) {
  return round_up(bytes, bytes > 1 << 20 ? 2 << 20 : 512);
}

static inline bool is_capped(const struct gpu *gpu) {
  return gpu && gpu->limits.memory;
}

/* A change of the process's memory goes between these two, so that it is never reconciled halfway. */
void account_begin(const struct gpu *gpu);
void account_end(const struct gpu *gpu);

/* Begins a change with a charge. If that does not fit, it first gives back what the driver only
 * caches; so the caller must hold neither the pools' lock nor the graphs'. False means a refusal,
 * and that no change has begun. */
bool account_admit(const struct gpu *gpu, enum charge_kind kind, uint64_t bytes);
/* Charges if that fits as things stand. */
bool account_try(const struct gpu *gpu, enum charge_kind kind, uint64_t bytes);
/* Charges, or refunds, what has already happened. */
void account_adjust(const struct gpu *gpu, enum charge_kind kind, int64_t bytes);

/* Brings the account up to date. With trim, pools first return what they hold unused. */
void account_refresh(const struct gpu *gpu, bool trim);
/* Finds this process in NVML's list, once, and starts reconciling. The GPU's context must be current. */
void account_open(const struct gpu *gpu);
bool account_is_open(const struct gpu *gpu);

/* Parts of a refresh, in pools.c and graph_memory.c. */
void refresh_pools(const struct gpu *gpu, bool trim);
void refresh_graph_memory(const struct gpu *gpu, bool trim);

#endif
