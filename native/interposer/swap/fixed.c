#include "fixed.h"

#include "../../handlemap/handlemap.h"
#include "../core/fork.h"
#include "../core/lock.h"
#include "../core/swapped.h"

static struct lock fixed_lock = LOCK_INITIALIZER(LOCK_SWAP_FIXED);
static struct handle_map entries;

static void forget_fixed(void) {
  entries = (struct handle_map){0};
  lock_reset(&fixed_lock);
}
AFTER_FORK(forget_fixed)

static void stop_counting(const struct handle_entry *entry) {
  fixed_bytes[entry->device] -= (int64_t)entry->bytes;
}

void fixed_add(uint64_t key, CUdevice device, uint64_t bytes, CUcontext owner) {
  struct handle_entry entry = {.key = key, .bytes = bytes, .owner = owner, .device = (int16_t)device};
  struct handle_entry replaced = {0};
  if (key == 0 || device < 0 || device >= MAX_GPUS) {
    return;
  }

  lock_acquire(&fixed_lock);
  if (handle_map_exchange(&entries, &entry, &replaced)) {
    fixed_bytes[device] += (int64_t)bytes;
  }
  if (replaced.key != 0) {
    stop_counting(&replaced);
  }
  lock_release(&fixed_lock);
}

bool fixed_remove(uint64_t key) {
  struct handle_entry entry;

  lock_acquire(&fixed_lock);
  bool is_found = handle_map_take(&entries, key, &entry);
  if (is_found) {
    stop_counting(&entry);
  }
  lock_release(&fixed_lock);
  return is_found;
}

void fixed_forget_context(CUcontext context) {
  lock_acquire(&fixed_lock);
  handle_map_take_owned(&entries, context, stop_counting);
  lock_release(&fixed_lock);
}
