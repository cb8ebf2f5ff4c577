/* Policy: how long a kind of work takes, learnt by timing single launches of it.
 *
 * An estimate is a range. Its lower end is what the work needs when it waits for nothing, so a collective that takes
 * much longer than that is waiting for a peer. Each end follows a new extreme at once, and lets go of it slowly. */
#ifndef GORUN_POLICY_ESTIMATE_H
#define GORUN_POLICY_ESTIMATE_H

#include "../../core/duration.h"
#include "work.h"

/* Work that takes this long is launched singly. Shorter work is launched in batches, once it has been timed. */
#define ESTIMATE_LONG_WORK (100 * MICROSECONDS)
/* The exception is work shorter than this, which may join an open batch if no equal or ceiling needs it timed. */
#define ESTIMATE_MEDIUM_WORK (1 * MILLISECONDS)
/* Work is late when it has taken twice its estimate, and this much more. */
#define ESTIMATE_LATE_SLACK (3 * MILLISECONDS)

/* All zeroes is work that has never been timed. */
struct estimate {
  int64_t low_ns;
  int64_t high_ns;
  int timings;      /* so far; it stops counting at a few */
  int timings_owed; /* before the work may be batched again */
  bool has_waited;  /* it has waited lately, and so is probably a collective */
};

void estimate_learn(struct estimate *estimate, bool may_wait, int64_t measured_ns);

/* Asks for fresh timings, because a batch that may have held this work was late. */
void estimate_distrust(struct estimate *estimate);

/* Reports whether the work is known to be short, so that it needs no marker of its own. */
bool estimate_allows_batching(const struct estimate *estimate);

/* Reports whether the work is known to be short or medium. */
bool estimate_allows_joining(const struct estimate *estimate);

/* Returns the time to plan with. Unknown work is assumed to be long, so that little of it is queued. */
int64_t estimate_typical(const struct estimate *estimate);

/* Returns how long the work may be in flight before it is late. */
int64_t estimate_late_after(const struct estimate *estimate, bool may_wait);

#endif
