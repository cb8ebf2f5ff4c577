/* Enforcing the memory limit. Before it refuses anything, the cap makes room: pools and graphs return the memory that
 * they only cache, and the account is reconciled with NVML. A background thread also reconciles a few times a second.
 *
 * These functions take the pools' and the graphs' locks, so the caller must hold neither. */
#ifndef GORUN_CAP_H
#define GORUN_CAP_H

#include "account.h"

/* Counts bytes and begins a change, which the caller ends with account_end_change. Returns false, with no change
 * begun, if they do not fit within the limit. */
bool cap_admit(const struct gpu *gpu, enum memory_kind kind, uint64_t bytes);

/* Counts and logs an allocation that the limit has refused. cap_admit does so itself. */
void cap_record_refusal(const struct gpu *gpu, uint64_t bytes);

/* Brings the account up to date with the driver. */
void cap_refresh(const struct gpu *gpu);

/* Has pools and graphs return their unused memory, and brings the account up to date. */
void cap_make_room(const struct gpu *gpu);

/* Starts refreshing the GPU's account in the background, once. A context of the GPU must be current. */
void cap_start_refreshing(const struct gpu *gpu);

/* By device: whether cap_start_refreshing has been called. */
extern __attribute__((visibility("hidden"))) atomic_bool cap_is_refreshing[MAX_GPUS];

/* By device: how many allocations of this process have been refused. */
extern __attribute__((visibility("hidden"))) _Atomic uint64_t cap_refusals[MAX_GPUS];

#endif
