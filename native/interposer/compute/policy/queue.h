/* Policy: how much work a stream may have queued.
 *
 * Queued work cannot be recalled, so a deep queue would spend a budget long before it is earned. Launches are
 * therefore let through in batches of about a millisecond. A marker follows each batch and tells when it has
 * finished, which gives both the queue's length and the GPU time of a launch. */
#ifndef GORUN_POLICY_QUEUE_H
#define GORUN_POLICY_QUEUE_H

#include <stdbool.h>
#include <stdint.h>

#include "../../core/duration.h"

#define QUEUE_MAX_BATCHES 64
#define QUEUE_MAX_BATCH_SIZE 128
#define QUEUE_BATCH_DURATION (1 * MILLISECONDS)
/* This much work may always be queued, so that the GPU stays busy while the launching thread sleeps. */
#define QUEUE_MIN_DURATION (4 * MILLISECONDS)
/* The bounds of queue_wait_timeout. */
#define QUEUE_MIN_TIMEOUT (250 * MILLISECONDS)
#define QUEUE_MAX_TIMEOUT (4 * SECONDS)

/* A model of one stream's queue. All zeroes is an empty queue that knows nothing of its launches. */
struct queue {
  /* A ring of unfinished batches. The two counters only grow, and index it modulo its size. */
  int batch_launches[QUEUE_MAX_BATCHES];
  unsigned oldest;
  unsigned next;
  int64_t queued_launches; /* the sum over the ring */

  int batch_size;    /* of the latest batch */
  int64_t launch_ns; /* the recent GPU time of a launch; 0 until known */

  /* The measurement in progress, which will give the next launch_ns. */
  int64_t finished_launches;
  int64_t busy_ns_at_start; /* the stream's total busy time when it began */
};

static inline unsigned queue_batches(const struct queue *queue) {
  return queue->next - queue->oldest;
}

static inline bool queue_is_empty(const struct queue *queue) {
  return queue_batches(queue) == 0;
}

/* Returns the place in the ring of the oldest unfinished batch. */
static inline unsigned queue_oldest_index(const struct queue *queue) {
  return queue->oldest % QUEUE_MAX_BATCHES;
}

/* Returns the place in the ring that queue_push will write. In a full ring that is the newest batch's. */
static inline unsigned queue_push_index(const struct queue *queue) {
  bool is_full = queue_batches(queue) == QUEUE_MAX_BATCHES;
  return (is_full ? queue->next - 1 : queue->next) % QUEUE_MAX_BATCHES;
}

/* Adds a batch of launches. If the ring is full, they join the newest batch. */
static inline void queue_push(struct queue *queue, int launches) {
  int *batch = &queue->batch_launches[queue_push_index(queue)];
  if (queue_batches(queue) < QUEUE_MAX_BATCHES) {
    *batch = 0;
    queue->next++;
  }
  *batch += launches;
  queue->queued_launches += launches;
}

/* Removes the oldest batch, which has finished. */
static inline void queue_pop(struct queue *queue) {
  int launches = queue->batch_launches[queue_oldest_index(queue)];
  queue->queued_launches -= launches;
  queue->finished_launches += launches;
  queue->oldest++;
}

/* Updates launch_ns after a queue_pop, if enough has been measured. busy_ns is the stream's total busy time. */
void queue_estimate_launch_time(struct queue *queue, int64_t busy_ns);

/* Reports whether the next batch must wait, when the job may queue allowed_ns of work. */
bool queue_is_too_long(const struct queue *queue, int64_t allowed_ns);

/* Returns how long to wait for a long queue. After that its work is assumed to depend on a later launch. */
int64_t queue_wait_timeout(const struct queue *queue);

/* Returns the size of the next batch. timed_out says that the wait for the queue timed out. */
int queue_next_batch_size(const struct queue *queue, bool timed_out);

#endif
