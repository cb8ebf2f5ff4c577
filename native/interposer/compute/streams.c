#include "streams.h"

#include <stdlib.h>
#include <string.h>

#include "../core/fork.h"

struct lock streams_lock = LOCK_INITIALIZER(LOCK_STREAM_LIST);
struct tracked_stream *streams_head;

/* The forking thread's cache still points to the records, so each is made to match no stream. */
static void forget_streams(void) {
  for (struct tracked_stream *stream = streams_head; stream; stream = stream->next) {
    stream->handle = NULL;
  }
  streams_head = NULL;
  lock_reset(&streams_lock);
}
AFTER_FORK(forget_streams)

static bool matches(const struct tracked_stream *stream, CUstream handle, CUcontext context) {
  if (stream->handle != handle) {
    return false;
  }
  if (driver_is_default_stream(handle) && stream->context != context) {
    return false;
  }
  return handle != CU_STREAM_PER_THREAD || pthread_equal(stream->thread, pthread_self());
}

static struct tracked_stream *find_locked(CUstream handle, CUcontext context) {
  for (struct tracked_stream *stream = streams_head; stream; stream = stream->next) {
    if (matches(stream, handle, context)) {
      return stream;
    }
  }
  return NULL;
}

struct tracked_stream *streams_find(CUstream handle, CUcontext context) {
  lock_acquire(&streams_lock);
  struct tracked_stream *stream = find_locked(handle, context);
  lock_release(&streams_lock);
  return stream;
}

static bool is_reusable(const struct tracked_stream *stream, CUcontext context) {
  bool is_in_use = stream->handle || stream->watch_until != 0 || stream->launched;
  bool has_foreign_markers = stream->context && stream->context != context;
  return !is_in_use && !has_foreign_markers;
}

static struct tracked_stream *reuse_or_allocate(CUcontext context) {
  for (struct tracked_stream *stream = streams_head; stream; stream = stream->next) {
    if (is_reusable(stream, context)) {
      return stream;
    }
  }

  struct tracked_stream *stream = calloc(1, sizeof *stream);
  if (!stream) {
    return NULL;
  }
  stream->lock = (struct lock)LOCK_INITIALIZER(LOCK_STREAM);
  stream->next = streams_head;
  streams_head = stream;
  return stream;
}

static void begin_tracking(struct tracked_stream *stream, CUstream handle, CUcontext context, struct tenant *tenant) {
  if (!stream->context) {
    memset(stream->markers, 0, sizeof stream->markers); /* they were destroyed with their context */
  }
  stream->granted_ns = 0;
  stream->has_single = false;
  stream->has_unmarked = false;
  stream->expected_end = 0;
  stream->queue = (struct queue){0};
  stream->status = (struct stream_status){0};

  stream->tenant = tenant;
  stream->thread = pthread_self();
  stream->fast_path_open = false;
  stream->allowance_ns = 0;
  stream->context = context;
  stream->handle = handle; /* last, since it makes the record visible to the launch path */
}

struct tracked_stream *streams_add(CUstream handle, CUcontext context, struct tenant *tenant) {
  lock_acquire(&streams_lock);
  struct tracked_stream *stream = find_locked(handle, context);
  if (!stream) {
    stream = reuse_or_allocate(context);
    if (stream) {
      begin_tracking(stream, handle, context, tenant);
    }
  }
  lock_release(&streams_lock);
  return stream;
}

void streams_remove(struct tracked_stream *stream) {
  lock_acquire(&streams_lock);
  stream->handle = NULL;
  lock_release(&streams_lock);
}

void streams_forget_context(CUcontext context) {
  for (struct tracked_stream *stream = streams_head; stream; stream = stream->next) {
    if (stream->context != context) {
      continue;
    }
    stream->handle = NULL;
    stream->context = NULL;
    stream->watch_until = 0;
    stream->launched = false;
  }
}

void streams_close_fast_paths(const struct tenant *tenant) {
  for (struct tracked_stream *stream = streams_head; stream; stream = stream->next) {
    if (stream->fast_path_open && (!tenant || stream->tenant == tenant)) {
      stream->fast_path_open = false;
    }
  }
}
