#include "stream.h"

#include "engine.h"
#include "graph.h"
#include "lock.h"
#include "machine.h"
#include "thread.h"

/* The worker thread. It runs queued work until the stream is destroyed and its queue is empty. */
static void *run_worker(void *argument) {
  CUstream stream = argument;

  pthread_mutex_lock(&stream->lock);
  while (stream->queue.first || !stream->destroyed) {
    struct work_item *item = work_list_pop(&stream->queue);
    if (!item) {
      pthread_cond_wait(&stream->changed, &stream->lock);
      continue;
    }
    pthread_mutex_unlock(&stream->lock);

    struct work work = work_of_item(item);
    engine_run(stream->context->device, &work);
    free(item);

    pthread_mutex_lock(&stream->lock);
    if (--stream->pending == 0) {
      engine_release();
      pthread_cond_broadcast(&stream->changed);
    }
  }
  stream->has_worker = false;
  pthread_mutex_unlock(&stream->lock);
  return NULL;
}

/* Hands the work to the worker thread. Needs the stream's lock. */
static CUresult enqueue(CUstream stream, const struct work *work) {
  if (!stream->has_worker) {
    stream->has_worker = thread_start(run_worker, stream);
  }
  if (!stream->has_worker) {
    return CUDA_ERROR_OPERATING_SYSTEM;
  }

  TRY(work_list_append(&stream->queue, work));
  if (stream->pending++ == 0) {
    pthread_cond_broadcast(&stream->changed);
  }
  return CUDA_SUCCESS;
}

static CUresult submit_locked(CUstream stream, const struct work *work) {
  CUgraph capture = stream->capture;
  if (capture && stream->capture_invalidated) {
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  }
  if (capture) {
    return work_list_append(&capture->nodes, work);
  }

  if (stream->pending || !engine_runs_in_caller(work)) {
    return enqueue(stream, work);
  }

  /* Another thread that queries the stream meanwhile must find it busy. One that waits for it blocks on the lock, so
   * it needs no signal. */
  atomic_store_explicit(&stream->pending, 1, memory_order_relaxed);
  engine_run(stream->context->device, work);
  atomic_store_explicit(&stream->pending, 0, memory_order_release);
  return CUDA_SUCCESS;
}

CUresult stream_submit(CUstream stream, const struct work *work) {
  pthread_mutex_lock(&stream->lock);
  CUresult result = submit_locked(stream, work);
  pthread_mutex_unlock(&stream->lock);
  return result;
}

/* Reuses a destroyed stream that has finished its work, or else makes one. Needs the driver lock. */
static CUstream create_locked(CUcontext context, bool blocking) {
  for (CUstream old = context->streams; old; old = old->next) {
    if (old->destroyed && !old->pending && old->blocking == blocking) {
      old->green_context = NULL;
      old->destroyed = false;
      return old;
    }
  }

  CUstream stream = calloc(1, sizeof *stream);
  if (!stream) {
    return NULL;
  }

  pthread_mutex_init(&stream->lock, NULL);
  pthread_cond_init(&stream->changed, NULL);
  stream->context = context;
  stream->blocking = blocking;
  stream->number = context->streams ? context->streams->number + 1 : 1;
  stream->next = context->streams;
  context->streams = stream;
  return stream;
}

CUstream stream_create(CUcontext context, bool blocking) {
  driver_lock();
  CUstream stream = create_locked(context, blocking);
  driver_unlock();
  return stream;
}

void stream_destroy(CUstream stream) {
  pthread_mutex_lock(&stream->lock);
  stream->destroyed = true;
  pthread_cond_broadcast(&stream->changed);
  pthread_mutex_unlock(&stream->lock);
}

/* Needs the driver lock. */
static CUstream legacy_stream(CUcontext context) {
  if (!context->legacy_stream) {
    context->legacy_stream = create_locked(context, true);
  }
  return context->legacy_stream;
}

/* Finds or makes a thread's default stream in a context. Needs the driver lock. */
static CUstream stream_owned_by(const void *thread, CUcontext context) {
  for (CUstream stream = context->streams; stream; stream = stream->next) {
    if (stream->owner_thread == thread) {
      return stream;
    }
  }

  CUstream created = create_locked(context, true);
  if (created) {
    created->owner_thread = thread;
  }
  return created;
}

/* Returns the calling thread's default stream in a context. Needs the driver lock. */
static CUstream per_thread_stream(CUcontext context) {
  /* The stream that this thread last used on each device. The array's address also identifies the thread. */
  static __thread CUstream last_used[MACHINE_MAX_DEVICES];

  CUstream stream = last_used[context->device];
  if (!stream || stream->context != context) {
    stream = stream_owned_by(last_used, context);
    last_used[context->device] = stream;
  }
  return stream;
}

CUresult stream_resolve_default(CUstream *stream) {
  CUcontext context;
  TRY(context_current(&context));

  driver_lock();
  *stream = stream_is_legacy(*stream) ? legacy_stream(context) : per_thread_stream(context);
  driver_unlock();

  return *stream ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUstream stream_first(CUcontext context) {
  driver_lock();
  CUstream stream = context->streams;
  driver_unlock();
  return stream;
}

void stream_wait(CUstream stream) {
  if (!stream->pending) {
    return;
  }

  pthread_mutex_lock(&stream->lock);
  while (stream->pending) {
    pthread_cond_wait(&stream->changed, &stream->lock);
  }
  pthread_mutex_unlock(&stream->lock);
}

void stream_wait_blocking(CUcontext context) {
  for (CUstream stream = stream_first(context); stream; stream = stream->next) {
    if (stream->blocking) {
      stream_wait(stream);
    }
  }
}

void stream_wait_all(CUcontext context) {
  for (CUstream stream = stream_first(context); stream; stream = stream->next) {
    stream_wait(stream);
  }
}
