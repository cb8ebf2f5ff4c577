/* The streams that have had launches under a compute limit.
 *
 * A launch only counts down its stream's allowance. When that runs out, or the stream's fast path has been closed,
 * the launching thread goes through the throttle (throttle.h). GPU time is measured apart from launches, by a thread
 * that samples whether each stream has work in flight (sampler.h), so it also sees when an idle program's work ends.
 *
 * A tracked_stream is reused but never freed, so a thread may keep a pointer to one without a lock. */
#ifndef GORUN_STREAMS_H
#define GORUN_STREAMS_H

#include "../core/gpu.h"
#include "../core/lock.h"
#include "policy/catch_up.h"
#include "policy/queue.h"

struct tracked_stream {
  /* The launch path uses these without ordering or a lock. A lost update only moves the end of a batch. */
  _Atomic(CUstream) handle;   /* null once the stream is destroyed */
  _Atomic(CUcontext) context; /* null once the context is destroyed */
  atomic_bool fast_path_open; /* launches may use the allowance without going through the throttle */
  atomic_bool launched;       /* there has been a launch since the last sample */
  atomic_int allowance;       /* launches left in this batch */

  /* Set when tracking begins. */
  const struct gpu *gpu; /* null if the device has no compute limit */
  pthread_t thread;      /* the owner of a CU_STREAM_PER_THREAD stream */

  _Atomic(CUevent) last_marker; /* written by the launching thread, read by the sampler */
  _Atomic int64_t busy_ns;      /* total time with work in flight; written by the sampler */

  /* Guarded by `lock`. */
  struct lock lock;
  int granted; /* the launches that this batch began with */
  struct queue queue;
  CUevent markers[QUEUE_MAX_BATCHES]; /* one for each place in the queue's ring; owned by the context */
  struct catch_up catch_up;

  /* Guarded by streams_lock. */
  int64_t watch_until; /* when the sampler stops querying it; 0 if it has */
  bool was_busy;       /* at the last sample */
  struct tracked_stream *next;
};

#pragma GCC visibility push(hidden)

/* Guards the list. The sampler holds it while it queries the driver, so whoever holds it can destroy a stream or a
 * context, or begin a capture, without the sampler interfering. */
extern struct lock streams_lock;
extern struct tracked_stream *streams_head;

/* The stream captures in progress. Querying any stream could invalidate one, so meanwhile every launch is followed by
 * a marker, and only markers are queried. */
extern atomic_int streams_active_captures;

#pragma GCC visibility pop

/* Returns the stream's record, or null if it is not tracked. The context matters only for a default stream. */
struct tracked_stream *streams_find(CUstream handle, CUcontext context);

/* Returns the stream's record, tracking it if it is new. Returns null if the host is out of memory. */
struct tracked_stream *streams_add(CUstream handle, CUcontext context, const struct gpu *gpu);

/* Detaches the record from a stream that is about to be destroyed. It is still sampled until its work has ended. */
void streams_remove(struct tracked_stream *stream);

/* Drops the streams of a context that has been destroyed. The caller holds streams_lock. */
void streams_forget_context(CUcontext context);

/* Counts a capture that is about to begin, and closes every stream's fast path. */
void streams_begin_capture(void);

/* Counts a capture that has ended, or has failed to begin. */
void streams_end_capture(void);

#endif
