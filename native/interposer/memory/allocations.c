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
static void end_by_recording(const struct gpu *gpu, enum handle_type type, const struct handle_entry *entry) {
  struct handle_entry replaced;

  lock_acquire(&allocations_lock);
  handle_map_exchange(&tables[type], entry, &replaced);
  if (replaced.key != 0) {
    stop_counting(&replaced); /* it was freed by a call that we do not hook */
  }
  account_end_change_locked(gpu);
  lock_release(&allocations_lock);
}

static void end_by_forgetting(const struct gpu *gpu, const struct handle_entry *entry) {
  account_adjust(gpu, entry->kind, -(int64_t)entry->bytes);
  account_end_change(gpu);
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
    end_by_recording(allocation->gpu, type, &entry);
  } else {
    end_by_forgetting(allocation->gpu, &entry);
  }
}

void allocations_begin_free(struct pending_free *pending, enum handle_type type, uint64_t handle) {
  pending->type = type;
  pending->gpu = NULL;

  lock_acquire(&allocations_lock);
  if (handle_map_take(&tables[type], handle, &pending->entry)) {
    pending->gpu = gpu_get(pending->entry.device);
    account_begin_change_locked(pending->gpu);
  }
  lock_release(&allocations_lock);
}

CUresult allocations_end_free(const struct pending_free *pending, CUresult result) {
  if (!pending->gpu) {
    return result;
  }

  if (result == CUDA_SUCCESS) {
    end_by_forgetting(pending->gpu, &pending->entry);
  } else {
    end_by_recording(pending->gpu, pending->type, &pending->entry);
  }
  return result;
}

void allocations_remove_context(CUcontext context) {
  lock_acquire(&allocations_lock);
  for (int type = 0; type < HANDLE_TYPES; type++) {
    handle_map_take_owned(&tables[type], context, stop_counting);
  }
  lock_release(&allocations_lock);
}
