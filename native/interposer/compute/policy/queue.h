/* Policy: how much work a stream may have queued, and what the work at its head is doing.
 *
 * Queued work cannot be recalled, so a deep queue would outlast a turn, and spend a budget long before it is earned.
 * The queue is modelled as a ring of batches. A batch is one long launch, or many short ones, and a marker after it
 * tells when it has finished. */
#ifndef GORUN_POLICY_QUEUE_H
#define GORUN_POLICY_QUEUE_H

#include "estimate.h"

#define QUEUE_MAX_BATCHES 128

struct batch {
  /* For a single launch this is its work. For short launches the key is 0, and may_wait holds for all of them. */
  struct work work;
  int64_t typical_ns;
  int64_t late_after_ns;
};

/* All zeroes is an empty queue. */
struct queue {
  /* The two counters only grow, and index the ring modulo its size. */
  struct batch ring[QUEUE_MAX_BATCHES];
  unsigned oldest;
  unsigned next;
  int64_t queued_ns;    /* the sum of typical_ns over the ring */
  int64_t head_since;   /* when the oldest unfinished work was first in line */
  int64_t postponed_ns; /* how much later than that head_since has been made */
  int64_t relief_ns;    /* added to the limit, while the head may be waiting for a later launch */
};

/* How far ahead of the GPU a stream may launch. */
struct queue_limits {
  int64_t queued_ns;      /* a launch waits while more than this is queued */
  int64_t batch_ns;       /* short launches are let through in batches of this much work */
  bool joins_medium_work; /* to an open batch, since its two markers would cost it about 1% */
};

/* The limits below a higher priority, for work that has a preemption point before each batch. The queue lets a slow
 * host launch a run of short kernels while long ones run. */
#define QUEUE_PREEMPTIBLE_LIMITS ((struct queue_limits){.queued_ns = 4 * MILLISECONDS, .batch_ns = 200 * MICROSECONDS})

/* Who else is using the GPU. */
enum queue_company {
  QUEUE_ALONE,
  QUEUE_ABOVE_OTHERS, /* only lower priorities, which wait for all of its work however much is queued */
  QUEUE_BESIDE_OTHERS,
  QUEUE_BELOW_HIGHER_PRIORITY,
};

/* What the work at the head of a queue is doing. */
enum queue_progress {
  QUEUE_IDLE,
  QUEUE_WORKING,
  QUEUE_LATE,      /* working slowly, or blocked behind another stream's collective */
  QUEUE_WAITING,   /* waiting for a peer, or for a later launch */
  QUEUE_PREEMPTED, /* stopped for a higher priority */
};

static inline unsigned queue_batches(const struct queue *queue) {
  return queue->next - queue->oldest;
}

static inline bool queue_is_empty(const struct queue *queue) {
  return queue_batches(queue) == 0;
}

static inline bool queue_is_full(const struct queue *queue) {
  return queue_batches(queue) == QUEUE_MAX_BATCHES;
}

/* Returns the place in the ring of the oldest unfinished batch. */
static inline unsigned queue_head_index(const struct queue *queue) {
  return queue->oldest % QUEUE_MAX_BATCHES;
}

/* Returns the place in the ring that queue_push will write. In a full ring that is the newest batch's. */
static inline unsigned queue_push_index(const struct queue *queue) {
  return (queue_is_full(queue) ? queue->next - 1 : queue->next) % QUEUE_MAX_BATCHES;
}

/* Returns the batch of one launch. */
struct batch queue_single_launch(struct work work, const struct estimate *estimate);

/* Returns the batch of short launches whose estimates add up to typical_ns. */
struct batch queue_short_launches(int64_t typical_ns, bool all_may_wait);

/* Adds a batch. If the ring is full, it joins the newest one. */
void queue_push(struct queue *queue, struct batch batch);

/* Removes the oldest batch, which was found finished at `now`. */
void queue_pop(struct queue *queue, int64_t now);

/* Notes that whatever is now first in line has only just come to be. */
void queue_reset_head(struct queue *queue, int64_t now);

/* Leaves a time in which the stream was stopped out of the age of its oldest work. It does so for a second in all, so
 * that a head which waits for a later launch is relieved however busy the higher priority is. */
void queue_postpone(struct queue *queue, int64_t stopped_ns, int64_t now);

/* Returns how long the queued work is expected to take from now. */
int64_t queue_remaining(const struct queue *queue, int64_t now);

/* Returns the limits for a job that could use budget_ns before it is throttled: INT64_MAX if it has no ceiling. */
struct queue_limits queue_choose_limits(enum queue_company company, int64_t budget_ns);

/* Reports whether the next launch must wait for the queue. */
bool queue_is_too_long(const struct queue *queue, struct queue_limits limits, int64_t now);

/* Raises the limit if a launch has waited since waiting_since for a head that does not move, because the head may need
 * a launch that the same thread has yet to make. Returns true if it did. */
bool queue_relieve(struct queue *queue, int64_t waiting_since, int64_t now);

/* Classifies a batch that has been first in line for age_ns, and is still in flight. */
enum queue_progress queue_progress_of(const struct batch *head, int64_t age_ns);

#endif
