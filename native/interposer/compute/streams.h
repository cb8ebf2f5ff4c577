/* The streams that have had work while scheduling was on.
 *
 * A short launch only counts down its stream's allowance. When that runs out, the work is long, or the stream's fast
 * path has been closed, the launching thread goes through the throttle (throttle.h). GPU time is measured apart from
 * launches, by a thread that samples what each stream is doing (sampler.h), so it also sees an idle program's work end.
 *
 * A tracked_stream is reused but never freed, so a thread may keep a pointer to one without a lock. */
#ifndef GORUN_STREAMS_H
#define GORUN_STREAMS_H

#include "../core/lock.h"
#include "tenant.h"

/* The events of one place in a queue's ring. They are made on first use, and owned by the context. */
struct marker {
  CUevent start; /* before a single launch, to time it */
  CUevent end;
};

/* What a stream was doing at one moment. */
struct stream_status {
  enum queue_progress progress;
  enum resource resource;
  int64_t expected_end; /* when its last long launch was expected to end; 0 if that is of no use */
};

struct tracked_stream {
  /* The launch path uses these without ordering or a lock. A lost update only moves the end of a batch. */
  _Atomic(CUstream) handle;   /* null once the stream is destroyed */
  _Atomic(CUcontext) context; /* null once the context is destroyed */
  atomic_bool fast_path_open; /* launches may use the allowance without going through the throttle */
  atomic_bool launched;       /* there has been a launch since the last sample */
  atomic_bool batch_may_wait; /* every launch of the open batch may wait */
  atomic_int allowance_ns;    /* the work that the open batch has room for */

  /* Set when tracking begins. */
  struct tenant *tenant;
  pthread_t thread; /* the owner of a CU_STREAM_PER_THREAD stream */

  /* Guarded by `lock`. The open batch is the work that has no marker after it yet. */
  struct lock lock;
  int granted_ns;      /* the allowance that the open batch began with, if it is of short launches */
  bool has_single;     /* the open batch is a single launch, which is being made */
  struct batch single; /* that launch */
  bool has_unmarked;   /* a marker could not be recorded, so only the driver knows when the stream is idle */
  int64_t expected_end;
  int64_t polled_at; /* when its markers were last looked at */
  struct queue queue;
  struct marker markers[QUEUE_MAX_BATCHES];

  /* Guarded by streams_lock. */
  int64_t watch_until;         /* when the sampler stops looking at it; 0 if it has */
  struct stream_status status; /* at the last sample */
  int64_t status_at;           /* when the driver was last asked for that */
  bool has_launched;           /* short work, which may never be seen in flight, between the last two samples */
  struct tracked_stream *next;
};

#pragma GCC visibility push(hidden)

/* Guards the list, and the tenants. The sampler holds it while it queries the driver, so whoever holds it can destroy a
 * stream or a context, or begin a capture, without the sampler interfering. Nobody sleeps with it. */
extern struct lock streams_lock;
extern struct tracked_stream *streams_head;

#pragma GCC visibility pop

/* Returns the stream's record, or null if it is not tracked. The context matters only for a default stream. */
struct tracked_stream *streams_find(CUstream handle, CUcontext context);

/* Returns the stream's record, tracking it if it is new. Returns null if the host is out of memory. */
struct tracked_stream *streams_add(CUstream handle, CUcontext context, struct tenant *tenant);

/* Detaches the record from a stream that is about to be destroyed. It is still sampled until its work has ended. */
void streams_remove(struct tracked_stream *stream);

/* The caller of these two holds streams_lock. */

/* Drops the streams of a context that has been destroyed. */
void streams_forget_context(CUcontext context);

/* Sends the next launch on each of a tenant's streams through the throttle. A null tenant means all. */
void streams_close_fast_paths(const struct tenant *tenant);

#endif
