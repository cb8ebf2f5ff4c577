#include "ledger.h"

#include "clock.h"

enum {
  RACE_ATTEMPTS = 16
};

/* Counts the dead too, and so makes no system call. */
static uint64_t sum(const struct shared_gpu *shared) {
  uint64_t total = 0;
  for (unsigned slot = 0, slots = region_slots(&job_region); slot < slots; slot++) {
    total += shared->bytes[slot];
  }
  return total;
}

uint64_t ledger_total(const struct shared_gpu *shared) {
  reap_job();
  return sum(shared);
}

void ledger_adjust(const struct gpu *gpu, int64_t bytes) {
  gpu->shared->bytes[job_region.slot] += (uint64_t)bytes;
}

/* Of two racers, at least one sees the other's charge, since each writes before it reads. If both
 * do, both step back for a different time, and one of them then fits. */
bool ledger_reserve(const struct gpu *gpu, uint64_t bytes) {
  uint64_t cap = gpu->limits.memory;
  if (bytes > cap) {
    return false;
  }
  for (long attempt = 0; attempt < RACE_ATTEMPTS; attempt++) {
    if (sum(gpu->shared) > cap - bytes && ledger_total(gpu->shared) > cap - bytes) {
      return false;
    }
    ledger_adjust(gpu, (int64_t)bytes);
    if (sum(gpu->shared) <= cap) {
      return true;
    }
    ledger_adjust(gpu, -(int64_t)bytes);
    sleep_ns(now_ns() % SECONDS * 7919 % (50 * MICROSECONDS * (attempt + 1)));
  }
  return false;
}
