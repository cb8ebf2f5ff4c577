#include "costs.h"

#include "../core/fork.h"
#include "../core/lock.h"

#define PLACES (1 << COSTS_INDEX_BITS)

/* No launch counts as less than this, which bounds the number of launches in a batch. */
#define MIN_SHORT_COST (1 * MICROSECONDS)
#define DISTRUST_INTERVAL (250 * MILLISECONDS)

struct entry {
  uint64_t key;
  struct estimate estimate;
};

struct short_cost costs_of_short_work[PLACES];

/* Guards the variables below, and writes to costs_of_short_work. */
static struct lock costs_lock = LOCK_INITIALIZER(LOCK_COSTS);
static struct entry entries[PLACES];
static int64_t distrusted_at;

static void reset_lock(void) {
  lock_reset(&costs_lock);
}
AFTER_FORK(reset_lock)

struct estimate costs_find(struct work work) {
  lock_acquire(&costs_lock);
  const struct entry *entry = &entries[costs_index(work.key)];
  struct estimate estimate = entry->key == work.key ? entry->estimate : (struct estimate){0};
  lock_release(&costs_lock);
  return estimate;
}

void costs_learn(struct work work, int64_t measured_ns) {
  struct entry *entry = &entries[costs_index(work.key)];
  struct short_cost *short_cost = &costs_of_short_work[costs_index(work.key)];

  lock_acquire(&costs_lock);
  if (entry->key != work.key) {
    *entry = (struct entry){.key = work.key};
  }
  estimate_learn(&entry->estimate, work.may_wait, measured_ns);

  /* A batch is all compute, so a copy over the link never joins one. */
  if (work.resource == RESOURCE_COMPUTE && estimate_allows_batching(&entry->estimate)) {
    short_cost->typical_ns = (int)max_i64(estimate_typical(&entry->estimate), MIN_SHORT_COST);
    short_cost->key = work.key;
  } else {
    short_cost->key = 0;
  }
  lock_release(&costs_lock);
}

void costs_distrust_short_work(int64_t now) {
  lock_acquire(&costs_lock);
  if (now - distrusted_at > DISTRUST_INTERVAL) {
    distrusted_at = now;

    for (unsigned index = 0; index < PLACES; index++) {
      if (estimate_allows_joining(&entries[index].estimate)) {
        costs_of_short_work[index].key = 0;
        estimate_distrust(&entries[index].estimate);
      }
    }
  }
  lock_release(&costs_lock);
}
