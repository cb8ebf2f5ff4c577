#include "throttle.h"

#include <limits.h>

#include "../core/clock.h"
#include "markers.h"
#include "sampler.h"
#include "share.h"

#define QUEUE_POLL_INTERVAL (150 * MICROSECONDS)

/* Blocks until the stream's queue is short enough. Returns false on timeout: queued work may depend on a later
 * launch. */
static bool wait_for_queue(struct tracked_stream *stream) {
  int64_t now = now_ns();
  int64_t deadline = now + queue_wait_timeout(&stream->queue);

  for (;;) {
    markers_poll_locked(stream);
    if (queue_is_empty(&stream->queue) || !queue_is_too_long(&stream->queue, share_remaining(stream->gpu, now))) {
      return true;
    }
    if (now > deadline) {
      return false;
    }

    sleep_ns(QUEUE_POLL_INTERVAL);
    now = now_ns();
  }
}

/* Blocks while the job is paused. Returns 0 when the pause has ended. If work stalls first, returns the number of
 * launches to let through during the pause (policy/catch_up.h). */
static int wait_for_pause(struct tracked_stream *stream) {
  int64_t waiting_since = now_ns();
  int64_t idle_since = waiting_since;

  for (int64_t now = waiting_since;; now = now_ns()) {
    int64_t paused_since = share_paused_since(stream->gpu, now);
    if (paused_since == 0) {
      stream->catch_up.launches = 0;
      return 0;
    }

    markers_poll_locked(stream);
    int64_t stalled_since;
    if (queue_is_empty(&stream->queue) && !share_is_busy(stream->gpu, now)) {
      stalled_since = share_find_stalled_peer(stream->gpu, idle_since, now);
    } else {
      idle_since = now;
      stalled_since = catch_up_own_work_is_stalled(paused_since, waiting_since, now) ? paused_since : 0;
    }
    if (stalled_since != 0) {
      return catch_up_next_step(&stream->catch_up, stalled_since);
    }

    sleep_ns(catch_up_poll_interval(idle_since, now));
  }
}

/* Ends the current batch, waits, and grants the next. The caller holds the stream's lock. */
static void begin_next_batch(struct tracked_stream *stream, CUstream handle) {
  markers_record_locked(stream, handle);

  bool timed_out = !wait_for_queue(stream);
  int catch_up_launches = wait_for_pause(stream);

  stream->queue.batch_size = queue_next_batch_size(&stream->queue, timed_out);
  stream->granted = catch_up_launches != 0 ? catch_up_launches : stream->queue.batch_size;
  stream->allowance = stream->granted - 1;
}

void throttle_admit(struct tracked_stream *stream, CUstream handle) {
  if (!stream->gpu) {
    stream->allowance = INT_MAX;
    stream->fast_path_open = true;
    return;
  }

  CUstreamCaptureMode mode = driver_relax_capture_mode();
  lock_acquire(&stream->lock);

  /* During a pause the sampler keeps closing the fast path, but a catch-up step is still used to its end. */
  bool is_catching_up = stream->catch_up.launches != 0 && stream->allowance > 0;
  if (is_catching_up) {
    stream->allowance--;
  } else {
    begin_next_batch(stream, handle);
  }

  /* Opened before the count is read, so that a capture that begins at this moment cannot be missed. */
  stream->fast_path_open = true;
  if (streams_active_captures != 0) {
    stream->fast_path_open = false;
  }

  lock_release(&stream->lock);
  driver_restore_capture_mode(mode);
  sampler_watch(stream);
}
