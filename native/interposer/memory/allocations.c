#include "allocations.h"

#include <string.h>

#include "../core/fork.h"
#include "../core/lock.h"

static struct lock allocations_lock = LOCK_INITIALIZER(LOCK_ALLOCATIONS);
static struct handle_map tables[HANDLE_TYPES];

static void forget_allocations(void) {
  memset(tables, 0, sizeof tables);
  lock_reset(&allocations_lock);
}
AFTER_FORK(forget_allocations)

static void stop_counting(const struct handle_entry *entry) {
  account_adjust(gpu_get(entry->device), entry->kind, -(int64_t)entry->bytes);
}

/* If the host has no memory for the record, the bytes stay counted for good, which keeps the job within its limit. */
static void record(enum handle_type type, const struct handle_entry *entry) {
  struct handle_entry replaced;
  lock_acquire(&allocations_lock);
  handle_map_exchange(&tables[type], entry, &replaced);
  lock_release(&allocations_lock);

  if (replaced.key != 0) {
    stop_counting(&replaced); /* it was freed by a call that we do not hook */
  }
}

void allocations_add(const struct new_allocation *allocation, enum handle_type type, uint64_t handle) {
  struct handle_entry entry = {
      .key = handle,
      .bytes = allocation->bytes,
      .owner = allocation->owner,
      .device = (int16_t)allocation->gpu->device,
      .kind = (int16_t)allocation->kind,
  };

  if (handle != 0) {
    record(type, &entry);
  } else {
    stop_counting(&entry);
  }
  account_end_change(allocation->gpu);
}

void allocations_begin_free(struct pending_free *pending, enum handle_type type, uint64_t handle) {
  lock_acquire(&allocations_lock);
  bool was_counted = handle_map_take(&tables[type], handle, &pending->entry);
  lock_release(&allocations_lock);

  pending->type = type;
  pending->gpu = NULL;
  if (was_counted) {
    pending->gpu = gpu_get(pending->entry.device);
    account_begin_change(pending->gpu);
  }
}

CUresult allocations_end_free(const struct pending_free *pending, CUresult result) {
  if (!pending->gpu) {
    return result;
  }

  if (result == CUDA_SUCCESS) {
    account_adjust(pending->gpu, pending->entry.kind, -(int64_t)pending->entry.bytes);
  } else {
    record(pending->type, &pending->entry);
  }
  account_end_change(pending->gpu);
  return result;
}

void allocations_remove_context(CUcontext context) {
  lock_acquire(&allocations_lock);
  for (int type = 0; type < HANDLE_TYPES; type++) {
    handle_map_take_owned(&tables[type], context, stop_counting);
  }
  lock_release(&allocations_lock);
}
