#include "queue.h"

#include "../../core/arithmetic.h"

/* Busy time is sampled, so an estimate needs this much time, or else this many launches. */
#define MIN_MEASURED_DURATION (2 * QUEUE_BATCH_DURATION)
#define MIN_MEASURED_LAUNCHES (2 * QUEUE_MAX_BATCH_SIZE)

/* An estimate rises at once, but falls by at most this factor at a time. */
#define MAX_ESTIMATE_DROP 4

/* With fewer batches than this the GPU would go idle between them. */
#define MIN_BATCHES 2

void queue_estimate_launch_time(struct queue *queue, int64_t busy_ns) {
  int64_t measured_ns = busy_ns - queue->busy_ns_at_start;
  if (measured_ns < MIN_MEASURED_DURATION && queue->finished_launches < MIN_MEASURED_LAUNCHES) {
    return;
  }

  int64_t lowest_ns = max_i64(queue->launch_ns / MAX_ESTIMATE_DROP, 1);
  queue->launch_ns = max_i64(measured_ns / queue->finished_launches, lowest_ns);

  queue->busy_ns_at_start = busy_ns;
  queue->finished_launches = 0;
}

bool queue_is_too_long(const struct queue *queue, int64_t allowed_ns) {
  unsigned batches = queue_batches(queue);
  if (batches < MIN_BATCHES) {
    return false;
  }
  if (queue->launch_ns == 0) {
    return batches > MIN_BATCHES;
  }
  if (batches >= QUEUE_MAX_BATCHES - 1) {
    return true;
  }
  return queue->queued_launches * queue->launch_ns > max_i64(allowed_ns, QUEUE_MIN_DURATION);
}

int64_t queue_wait_timeout(const struct queue *queue) {
  int64_t expected_ns = queue->queued_launches * queue->launch_ns;
  return min_i64(max_i64(2 * expected_ns, QUEUE_MIN_TIMEOUT), QUEUE_MAX_TIMEOUT);
}

int queue_next_batch_size(const struct queue *queue, bool timed_out) {
  bool knows_launch_time = queue->launch_ns != 0;

  int64_t largest = QUEUE_MAX_BATCH_SIZE;
  if (knows_launch_time && !timed_out) {
    largest = min_i64(QUEUE_BATCH_DURATION / queue->launch_ns, largest);
  }

  /* Until the time of a launch is known, batches grow only while the GPU keeps up. */
  bool may_grow = knows_launch_time || timed_out || queue_is_empty(queue);
  int64_t wanted = may_grow ? 2 * queue->batch_size : queue->batch_size;
  return (int)max_i64(min_i64(wanted, largest), 1);
}
