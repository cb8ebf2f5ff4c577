#include "markers.h"

#include "../core/arithmetic.h"

/* Returns the event for the next batch, creating it on first use, or null. */
static CUevent next_marker(struct tracked_stream *stream) {
  CUevent *marker = &stream->markers[queue_push_index(&stream->queue)];
  if (!*marker) {
    CUcontext previous = driver_switch_context(stream->context);
    REAL(cuEventCreate, marker, CU_EVENT_DISABLE_TIMING);
    driver_switch_context(previous);
  }
  return *marker;
}

void markers_record_locked(struct tracked_stream *stream, CUstream handle) {
  int launches = stream->granted - (int)max_i64(stream->allowance, 0);
  stream->allowance = 0;
  stream->granted = 0;
  if (launches <= 0) {
    return;
  }

  CUevent marker = next_marker(stream);
  if (!marker || REAL(cuEventRecord, marker, handle) != CUDA_SUCCESS) {
    return;
  }
  stream->last_marker = marker;
  queue_push(&stream->queue, launches);
}

void markers_record(struct tracked_stream *stream, CUstream handle) {
  if (!stream->gpu) {
    return;
  }

  CUstreamCaptureMode mode = driver_relax_capture_mode();
  lock_acquire(&stream->lock);
  markers_record_locked(stream, handle);
  lock_release(&stream->lock);
  driver_restore_capture_mode(mode);
}

void markers_poll_locked(struct tracked_stream *stream) {
  struct queue *queue = &stream->queue;
  bool any_finished = false;

  while (!queue_is_empty(queue)) {
    if (REAL(cuEventQuery, stream->markers[queue_oldest_index(queue)]) == CUDA_ERROR_NOT_READY) {
      break;
    }
    queue_pop(queue);
    any_finished = true;
  }

  if (any_finished) {
    queue_estimate_launch_time(queue, stream->busy_ns);
  }
}
