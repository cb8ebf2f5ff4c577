#include "queue.h"

/* A tenant that arrives waits for at most this much of a lone tenant's work. */
#define LONE_QUEUE (25 * MILLISECONDS)
/* Enough to keep the GPU busy while the launching thread sleeps, and short beside a turn. */
#define SHARED_QUEUE (1500 * MICROSECONDS)
#define BATCH (1 * MILLISECONDS)
/* Each batch costs a marker. With no equal and no ceiling, nothing needs them to be close together. */
#define UNLIMITED_BATCH (5 * MILLISECONDS)

/* Below a higher priority and without preemption, the next kernel is launched only just before the running one ends. */
#define YIELDING_QUEUE (60 * MICROSECONDS)
#define YIELDING_BATCH (60 * MICROSECONDS)

/* Any work that is this late is taken to be waiting, whatever it looks like. */
#define STALL_TIMEOUT (250 * MILLISECONDS)

#define LONGEST_POSTPONEMENT (1 * SECONDS)

/* Relief grows faster than the time spent waiting for it, so any number of launches gets through in a few steps. */
#define FIRST_RELIEF (16 * MILLISECONDS)
#define RELIEF_GROWTH 8
#define MAX_RELIEF (3600 * SECONDS)

struct batch queue_single_launch(struct work work, const struct estimate *estimate) {
  return (struct batch){
      .work = work,
      .typical_ns = estimate_typical(estimate),
      .late_after_ns = estimate_late_after(estimate, work.may_wait),
  };
}

struct batch queue_short_launches(int64_t typical_ns, bool all_may_wait) {
  return (struct batch){
      .work = {.resource = RESOURCE_COMPUTE, .may_wait = all_may_wait},
      .typical_ns = typical_ns,
      .late_after_ns = 2 * typical_ns + ESTIMATE_LATE_SLACK,
  };
}

void queue_push(struct queue *queue, struct batch batch) {
  struct batch *place = &queue->ring[queue_push_index(queue)];
  queue->queued_ns += batch.typical_ns;

  if (queue_is_full(queue)) {
    *place = queue_short_launches(place->typical_ns + batch.typical_ns, place->work.may_wait && batch.work.may_wait);
    return;
  }

  *place = batch;
  queue->next++;
}

void queue_pop(struct queue *queue, int64_t now) {
  queue->queued_ns -= queue->ring[queue_head_index(queue)].typical_ns;
  queue->oldest++;
  queue->relief_ns = 0;
  queue_reset_head(queue, now);
}

void queue_reset_head(struct queue *queue, int64_t now) {
  queue->head_since = now;
  queue->postponed_ns = 0;
}

void queue_postpone(struct queue *queue, int64_t stopped_ns, int64_t now) {
  int64_t most_ns = min_i64(now - queue->head_since, LONGEST_POSTPONEMENT - queue->postponed_ns);
  int64_t added_ns = max_i64(min_i64(stopped_ns, most_ns), 0);

  queue->head_since += added_ns;
  queue->postponed_ns += added_ns;
}

int64_t queue_remaining(const struct queue *queue, int64_t now) {
  if (queue_is_empty(queue)) {
    return 0;
  }

  int64_t head_done_ns = min_i64(now - queue->head_since, queue->ring[queue_head_index(queue)].typical_ns);
  return queue->queued_ns - max_i64(head_done_ns, 0);
}

struct queue_limits queue_choose_limits(enum queue_company company, int64_t budget_ns) {
  switch (company) {
  case QUEUE_BELOW_HIGHER_PRIORITY:
    return (struct queue_limits){.queued_ns = YIELDING_QUEUE, .batch_ns = YIELDING_BATCH};
  case QUEUE_BESIDE_OTHERS:
    return (struct queue_limits){.queued_ns = SHARED_QUEUE, .batch_ns = BATCH};
  default:
    return (struct queue_limits){
        .queued_ns = clamp_i64(budget_ns, SHARED_QUEUE, LONE_QUEUE),
        .batch_ns = budget_ns == INT64_MAX ? UNLIMITED_BATCH : BATCH,
        .joins_medium_work = budget_ns == INT64_MAX,
    };
  }
}

bool queue_is_too_long(const struct queue *queue, struct queue_limits limits, int64_t now) {
  /* The next launch may add two batches: the short launches before it, and its own. */
  bool is_nearly_full = queue_batches(queue) + 2 > QUEUE_MAX_BATCHES;
  if (is_nearly_full && queue->relief_ns == 0) {
    return true;
  }
  return queue_remaining(queue, now) > limits.queued_ns + queue->relief_ns;
}

bool queue_relieve(struct queue *queue, int64_t waiting_since, int64_t now) {
  const struct batch *head = &queue->ring[queue_head_index(queue)];
  bool has_waited_long = now - max_i64(waiting_since, queue->head_since) > STALL_TIMEOUT;
  if (!has_waited_long || queue_progress_of(head, now - queue->head_since) != QUEUE_WAITING) {
    return false;
  }

  queue->relief_ns = clamp_i64(RELIEF_GROWTH * queue->relief_ns, FIRST_RELIEF, MAX_RELIEF);
  return true;
}

enum queue_progress queue_progress_of(const struct batch *head, int64_t age_ns) {
  if (age_ns <= head->late_after_ns) {
    return QUEUE_WORKING;
  }

  bool has_stalled = age_ns > max_i64(STALL_TIMEOUT, 2 * head->late_after_ns);
  return head->work.may_wait || has_stalled ? QUEUE_WAITING : QUEUE_LATE;
}
