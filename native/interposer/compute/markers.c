#include "markers.h"

#include "captures.h"
#include "costs.h"
#include "preemption.h"

/* Records an event on the stream, creating it on first use. */
static bool record(struct tracked_stream *stream, CUevent *event, CUstream handle) {
  if (!*event) {
    CUcontext previous = driver_switch_context(stream->context);
    REAL(cuEventCreate, event, 0);
    driver_switch_context(previous);
  }
  return *event && REAL(cuEventRecord, *event, handle) == CUDA_SUCCESS;
}

/* Returns the open batch. Its typical_ns is 0 if it has had no launch. */
static struct batch open_batch_of(const struct tracked_stream *stream) {
  if (stream->has_single) {
    return stream->single;
  }
  return queue_short_launches(max_i64(stream->granted_ns - stream->allowance_ns, 0), stream->batch_may_wait);
}

static void close_locked(struct tracked_stream *stream, CUstream handle) {
  struct batch batch = open_batch_of(stream);
  bool has_launches = stream->has_single || batch.typical_ns != 0;

  stream->has_single = false;
  stream->granted_ns = 0;
  stream->allowance_ns = 0;
  if (!has_launches) {
    return;
  }

  if (batch.work.resource == RESOURCE_COMPUTE) {
    stream->tenant->queued_ns += batch.typical_ns;
  }

  stream->has_unmarked = !record(stream, &stream->markers[queue_push_index(&stream->queue)].end, handle);
  if (!stream->has_unmarked) {
    queue_push(&stream->queue, batch);
  }
}

void markers_close(struct tracked_stream *stream, CUstream handle) {
  lock_acquire(&stream->lock);
  close_locked(stream, handle);
  lock_release(&stream->lock);
}

static void note_start(struct tracked_stream *stream, int64_t now) {
  if (queue_is_empty(&stream->queue)) {
    queue_reset_head(&stream->queue, now);
  }
}

void markers_open_batch(struct tracked_stream *stream, struct work work, int64_t typical_ns, int64_t allowance_ns,
                        int64_t now) {
  lock_acquire(&stream->lock);
  note_start(stream, now);
  stream->granted_ns = (int)max_i64(allowance_ns, typical_ns);
  stream->allowance_ns = stream->granted_ns - (int)typical_ns;
  stream->batch_may_wait = work.may_wait;
  lock_release(&stream->lock);
}

bool markers_join_batch(struct tracked_stream *stream, int64_t typical_ns) {
  lock_acquire(&stream->lock);
  bool has_room = stream->fast_path_open && stream->allowance_ns >= typical_ns;
  if (has_room) {
    stream->allowance_ns -= (int)typical_ns;
    stream->batch_may_wait = false;
  }
  lock_release(&stream->lock);
  return has_room;
}

void markers_open_single(struct tracked_stream *stream, CUstream handle, struct batch single, int64_t now) {
  lock_acquire(&stream->lock);
  close_locked(stream, handle); /* another thread's, if two use this stream at once */
  note_start(stream, now);

  struct marker *marker = &stream->markers[queue_push_index(&stream->queue)];
  if (!record(stream, &marker->start, handle)) {
    single.work.key = 0; /* so it will not be timed */
  }

  stream->single = single;
  stream->has_single = true;
  if (single.work.resource == RESOURCE_COMPUTE) {
    stream->expected_end = now + queue_remaining(&stream->queue, now) + single.typical_ns;
  }
  lock_release(&stream->lock);
}

static void learn_time(const struct batch *batch, const struct marker *marker) {
  float ms;
  if (batch->work.key != 0 && REAL(cuEventElapsedTime, &ms, marker->start, marker->end) == CUDA_SUCCESS) {
    costs_learn(batch->work, max_i64((int64_t)(ms * (float)MILLISECONDS), 0));
  }
}

static struct batch head_of(const struct tracked_stream *stream) {
  const struct queue *queue = &stream->queue;
  return queue_is_empty(queue) ? open_batch_of(stream) : queue->ring[queue_head_index(queue)];
}

static bool head_is_preempted(const struct tracked_stream *stream) {
  return preemption_has_stopped(stream) && head_of(stream).work.resource == RESOURCE_COMPUTE;
}

void markers_poll_locked(struct tracked_stream *stream, int64_t now) {
  struct queue *queue = &stream->queue;

  if (head_is_preempted(stream)) {
    queue_postpone(queue, now - stream->polled_at, now);
  }
  stream->polled_at = now;

  while (!queue_is_empty(queue)) {
    unsigned index = queue_head_index(queue);
    if (REAL(cuEventQuery, stream->markers[index].end) == CUDA_ERROR_NOT_READY) {
      return;
    }
    learn_time(&queue->ring[index], &stream->markers[index]);
    queue_pop(queue, now);
  }
}

/* Asks the driver whether work that has no marker after it is in flight. */
static bool open_batch_is_in_flight(const struct tracked_stream *stream) {
  CUstream handle = stream->handle;
  bool has_launches = stream->has_single || stream->has_unmarked || stream->granted_ns != 0;
  if (!handle || !has_launches) {
    return false;
  }
  if (captures_are_active()) {
    return stream->has_single;
  }

  /* No thread can name another's per-thread stream, but the legacy stream waits for it. */
  CUcontext previous = driver_switch_context(stream->context);
  CUresult result = REAL(cuStreamQuery, handle == CU_STREAM_PER_THREAD ? CU_STREAM_LEGACY : handle);
  driver_switch_context(previous);
  return result == CUDA_ERROR_NOT_READY;
}

static struct stream_status sample_locked(struct tracked_stream *stream, int64_t now) {
  struct queue *queue = &stream->queue;
  struct stream_status status = {.progress = QUEUE_IDLE, .expected_end = stream->expected_end};

  markers_poll_locked(stream, now);
  if (queue_is_empty(queue) && !open_batch_is_in_flight(stream)) {
    queue_reset_head(queue, now);
    stream->expected_end = stream->has_single ? stream->expected_end : 0;
    return status;
  }

  if (head_is_preempted(stream)) {
    return (struct stream_status){.progress = QUEUE_PREEMPTED};
  }

  struct batch head = head_of(stream);
  status.resource = head.work.resource;
  status.progress = queue_progress_of(&head, now - queue->head_since);
  if (status.progress == QUEUE_WORKING) {
    return status;
  }

  /* One of its short launches is not short, or is a collective. Only timing them singly can tell which. */
  if (head.work.key == 0) {
    costs_distrust_short_work(now);
  }
  status.expected_end = 0;
  return status;
}

void markers_sample(struct tracked_stream *stream, int64_t now) {
  if (lock_try_acquire(&stream->lock)) {
    stream->status = sample_locked(stream, now);
    lock_release(&stream->lock);
  }
}
