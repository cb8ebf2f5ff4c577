#include "sampler.h"

#include <string.h>

#include "../core/background.h"
#include "../core/clock.h"
#include "../core/fork.h"
#include "policy/sampling.h"
#include "share.h"

/* One sample of a GPU, over all of this process's streams on it. */
struct gpu_sample {
  bool is_watched;
  bool is_busy;
  bool was_busy;
};

static atomic_bool is_sleeping;

/* Only the sampler's thread uses these. */
static int64_t previous_sample_at;
static bool was_watched[MAX_GPUS];

static void forget_samples(void) {
  memset(was_watched, 0, sizeof was_watched);
}
AFTER_FORK(forget_samples)

static bool has_work_in_flight(const struct tracked_stream *stream) {
  CUstream handle = stream->handle;
  CUevent marker = stream->last_marker;
  bool may_query_streams = handle && streams_active_captures == 0;
  driver_switch_context(stream->context);

  if (may_query_streams && handle != CU_STREAM_PER_THREAD) {
    return REAL(cuStreamQuery, handle) == CUDA_ERROR_NOT_READY;
  }
  if (marker && REAL(cuEventQuery, marker) == CUDA_ERROR_NOT_READY) {
    return true;
  }

  /* No thread can name another's per-thread stream, but the legacy stream waits for it. */
  return may_query_streams && REAL(cuStreamQuery, CU_STREAM_LEGACY) == CUDA_ERROR_NOT_READY;
}

/* Renews the watch of a stream that has had a launch. Returns true if the stream is being watched. */
static bool update_watch(struct tracked_stream *stream, int64_t now) {
  bool launched = stream->launched && atomic_exchange(&stream->launched, false);
  if (launched && stream->context && stream->gpu) {
    stream->watch_until = now + SAMPLING_WATCH_DURATION;
  }
  return stream->watch_until != 0;
}

/* Samples a watched stream, and adds the result to its GPU's sample. */
static void sample_stream(struct tracked_stream *stream, struct gpu_sample *sample, int64_t gap_ns, int64_t now) {
  bool is_busy = has_work_in_flight(stream);
  if (is_busy) {
    stream->watch_until = now + SAMPLING_WATCH_DURATION;
  }

  if (sampling_watch_is_ending(stream->watch_until, now) || share_paused_since(stream->gpu, now) != 0) {
    stream->fast_path_open = false;
  }
  if (stream->watch_until < now) {
    stream->watch_until = 0;
  }

  sample->is_watched = true;
  sample->is_busy |= is_busy;
  sample->was_busy |= stream->was_busy;

  stream->busy_ns += sampling_busy_time(gap_ns, stream->was_busy, is_busy);
  stream->was_busy = is_busy;
}

/* Reports each watched GPU, and once more each that is no longer watched, in order to end its lease. */
static void report_samples(const struct gpu_sample samples[MAX_GPUS], int64_t gap_ns, int64_t now) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    const struct gpu_sample *sample = &samples[device];
    if (sample->is_watched || was_watched[device]) {
      int64_t busy_ns = sampling_busy_time(gap_ns, sample->was_busy, sample->is_busy);
      share_report(gpu_get(device), sample->is_busy, busy_ns, now);
      was_watched[device] = sample->is_watched;
    }
  }
}

/* Sets is_sleeping, unless a launch arrived during this sample. The flag is set before `launched` is read, and
 * sampler_watch does the reverse, so at least one of the two sees the other. */
static void try_to_sleep(void) {
  is_sleeping = true;
  for (struct tracked_stream *stream = streams_head; stream; stream = stream->next) {
    if (stream->launched) {
      is_sleeping = false;
      return;
    }
  }
}

static int64_t sample_all_streams(void) {
  struct gpu_sample samples[MAX_GPUS] = {0};
  bool any_watched = false;

  lock_acquire(&streams_lock);
  int64_t now = now_ns();
  int64_t gap_ns = sampling_gap(previous_sample_at, is_sleeping, now);
  previous_sample_at = now;

  for (struct tracked_stream *stream = streams_head; stream; stream = stream->next) {
    if (update_watch(stream, now)) {
      sample_stream(stream, &samples[stream->gpu->device], gap_ns, now);
      any_watched = true;
    }
  }
  report_samples(samples, gap_ns, now);

  if (any_watched) {
    is_sleeping = false;
  } else {
    try_to_sleep();
  }
  lock_release(&streams_lock);

  return is_sleeping ? SAMPLING_IDLE_INTERVAL : sampling_next_interval(now);
}

static struct background_thread sampler = {.name = "gorun-compute", .tick = sample_all_streams};

bool sampler_start(void) {
  /* Under the lock, a second caller waits until the thread can be woken. */
  lock_acquire(&streams_lock);
  bool started = background_start(&sampler);
  lock_release(&streams_lock);
  return started;
}

void sampler_watch(struct tracked_stream *stream) {
  stream->launched = true;
  if (is_sleeping) {
    background_wake(&sampler);
  }
}
