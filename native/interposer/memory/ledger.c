#include "ledger.h"

#include "../core/arithmetic.h"
#include "../core/clock.h"

#define MAX_ATTEMPTS 16
#define BACKOFF_STEP (50 * MICROSECONDS)

/* Sums the slots with no system call, so processes that have died are included until they are reaped. */
static uint64_t sum_slots(const struct shared_gpu *shared) {
  uint64_t total = 0;
  unsigned slots = region_slots_used(&job_region);
  for (unsigned slot = 0; slot < slots; slot++) {
    total += shared->memory_bytes[slot];
  }
  return total;
}

uint64_t ledger_total(const struct shared_gpu *shared) {
  job_reap();
  return sum_slots(shared);
}

/* Sleeps for a random time, whose range grows with each attempt. */
static void back_off(int attempt) {
  int64_t random = (int64_t)(hash_u64((uint64_t)now_ns()) >> 33);
  sleep_ns(random % (BACKOFF_STEP * (attempt + 1)));
}

/* Each process writes its slot before it reads the others, so of two that race, at least one sees the other's bytes.
 * If both do, both withdraw and back off, and one of them then fits. */
bool ledger_reserve(const struct gpu *gpu, uint64_t bytes) {
  uint64_t limit = gpu->limits.memory_bytes;
  if (bytes > limit) {
    return false;
  }

  for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    if (!job_await_members()) {
      return false;
    }

    bool seems_full = sum_slots(gpu->shared) > limit - bytes;
    if (seems_full && ledger_total(gpu->shared) > limit - bytes) {
      return false;
    }

    /* A sum counts only if the region still showed everyone after it was taken. */
    ledger_adjust(gpu, (int64_t)bytes);
    if (sum_slots(gpu->shared) <= limit && job_shows_every_member()) {
      return true;
    }

    ledger_adjust(gpu, -(int64_t)bytes);
    back_off(attempt);
  }
  return false;
}
