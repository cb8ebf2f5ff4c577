/* The check of the lock order. An ordinary build leaves it out. */
#include "lock.h"

#ifdef GORUN_CHECK_LOCK_ORDER

#include <stdio.h>
#include <stdlib.h>

/* One bit for each rank that this thread holds. */
static __thread unsigned held_ranks;

void lock_order_enter(enum lock_rank rank) {
  if (held_ranks >> rank != 0) {
    fprintf(stderr, "lock order violated: taking rank %d while holding ranks 0x%x; see core/lock.h\n", rank,
            held_ranks);
    abort();
  }
  held_ranks |= 1U << rank;
}

void lock_order_leave(enum lock_rank rank) {
  held_ranks &= ~(1U << rank);
}

#endif
