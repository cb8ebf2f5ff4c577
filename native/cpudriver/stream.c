/* Streams. Short work on an idle stream runs inside the call that submits it, which keeps the
 * scheduler's noise out of a launch's cost. Other work queues for the stream's own thread. */
#include <signal.h>
#include <string.h>

#include "driver.h"

static struct work *new_work(const struct host_kernel *kernel, long threads, const void *args) {
  struct work *work = malloc(sizeof *work + kernel->args_size);
  if (!work) {
    return NULL;
  }
  *work = (struct work){.kernel = *kernel, .threads = threads};
  if (kernel->args_size) {
    memcpy(work->args, args, kernel->args_size);
  }
  return work;
}

static void *run_queue(void *argument) {
  CUstream stream = argument;
  pthread_mutex_lock(&stream->lock);
  while (stream->first || !stream->destroyed) {
    struct work *work = stream->first;
    if (!work) {
      pthread_cond_wait(&stream->changed, &stream->lock);
      continue;
    }
    if (!(stream->first = work->next)) {
      stream->last = &stream->first;
    }
    pthread_mutex_unlock(&stream->lock);
    work->kernel.run(work->threads, work->args);
    free(work);
    pthread_mutex_lock(&stream->lock);
    if (--stream->pending == 0) {
      pthread_cond_broadcast(&stream->changed);
    }
  }
  stream->has_worker = false;
  pthread_mutex_unlock(&stream->lock);
  return NULL;
}

static bool start_worker(CUstream stream) {
  sigset_t all, previous; /* the application's signals are not for this thread */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread;
  stream->has_worker = pthread_create(&thread, NULL, run_queue, stream) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  if (stream->has_worker) {
    pthread_detach(thread);
  }
  return stream->has_worker;
}

static CUresult append(struct work ***last, struct work *work) {
  if (!work) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  **last = work;
  *last = &work->next;
  return CUDA_SUCCESS;
}

CUresult submit(CUstream stream, const struct host_kernel *kernel, long threads, const void *args) {
  TRY(resolve_stream(&stream));
  CUresult result = CUDA_SUCCESS;
  pthread_mutex_lock(&stream->lock);
  CUgraph capture = stream->capture;
  if (capture) {
    result = stream->capture_failed ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                    : append(&capture->last, new_work(kernel, threads, args));
  } else if (!stream->pending && !kernel->background) {
    atomic_store_explicit(&stream->pending, 1, memory_order_relaxed);
    kernel->run(threads, args);
    atomic_store_explicit(&stream->pending, 0, memory_order_release);
  } else if (!stream->has_worker && !start_worker(stream)) {
    result = CUDA_ERROR_OPERATING_SYSTEM;
  } else if ((result = append(&stream->last, new_work(kernel, threads, args))) == CUDA_SUCCESS) {
    if (stream->pending++ == 0) {
      pthread_cond_broadcast(&stream->changed);
    }
  }
  pthread_mutex_unlock(&stream->lock);
  return result;
}

/* Needs driver_lock. Streams are reused and never freed, so their list can be walked unlocked. */
static CUstream new_stream(CUcontext context, bool blocking) {
  CUstream stream = context->streams;
  while (stream && !(stream->destroyed && !stream->pending && stream->blocking == blocking)) {
    stream = stream->next;
  }
  if (stream) {
    stream->destroyed = false;
    return stream;
  }
  if (!(stream = calloc(1, sizeof *stream))) {
    return NULL;
  }
  pthread_mutex_init(&stream->lock, NULL);
  pthread_cond_init(&stream->changed, NULL);
  stream->last = &stream->first;
  stream->context = context;
  stream->blocking = blocking;
  stream->number = context->streams ? context->streams->number + 1 : 1;
  stream->next = context->streams;
  return context->streams = stream;
}

static CUstream first_stream(CUcontext context) {
  pthread_mutex_lock(&driver_lock);
  CUstream stream = context->streams;
  pthread_mutex_unlock(&driver_lock);
  return stream;
}

/* Needs driver_lock. A thread that comes back to a context finds the stream that it left there. */
static CUstream stream_of_thread(CUcontext context, const void *thread) {
  CUstream stream = context->streams;
  while (stream && stream->thread != thread) {
    stream = stream->next;
  }
  if (!stream && (stream = new_stream(context, true))) {
    stream->thread = thread;
  }
  return stream;
}

CUresult resolve_stream(CUstream *stream) {
  static __thread CUstream per_thread[MAX_DEVICES];
  if (*stream > CU_STREAM_PER_THREAD) {
    return (*stream)->destroyed ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
  }
  CUcontext context;
  TRY(current_context(&context));
  CUstream *slot = *stream == CU_STREAM_PER_THREAD ? &per_thread[context->device] : &context->legacy;
  pthread_mutex_lock(&driver_lock);
  if (!*slot || (*slot)->context != context) {
    *slot = *stream == CU_STREAM_PER_THREAD ? stream_of_thread(context, per_thread) : new_stream(context, true);
  }
  *stream = *slot;
  pthread_mutex_unlock(&driver_lock);
  return *stream ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  CUcontext context;
  TRY(current_context(&context));
  pthread_mutex_lock(&driver_lock);
  *stream = new_stream(context, !(flags & CU_STREAM_NON_BLOCKING));
  pthread_mutex_unlock(&driver_lock);
  return *stream ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Queued work still runs, as on a GPU. */
CUresult cuStreamDestroy_v2(CUstream stream) {
  if (stream <= CU_STREAM_PER_THREAD || stream->destroyed) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  CUgraph abandoned; /* or the stream would still be capturing when it is reused */
  if (cuStreamEndCapture(stream, &abandoned) == CUDA_SUCCESS) {
    cuGraphDestroy(abandoned);
  }
  pthread_mutex_lock(&stream->lock);
  stream->destroyed = true;
  pthread_cond_broadcast(&stream->changed);
  pthread_mutex_unlock(&stream->lock);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  TRY(resolve_stream(&stream));
  *context = stream->context;
  return CUDA_SUCCESS;
}
PER_THREAD_TWIN(cuStreamGetCtx, (CUstream stream, CUcontext *context), (stream, context))

static void drain(CUstream stream) {
  if (!stream->pending) {
    return;
  }
  pthread_mutex_lock(&stream->lock);
  while (stream->pending) {
    pthread_cond_wait(&stream->changed, &stream->lock);
  }
  pthread_mutex_unlock(&stream->lock);
}

void drain_context(CUcontext context, bool blocking_only) {
  for (CUstream stream = first_stream(context); stream; stream = stream->next) {
    if (stream->blocking || !blocking_only) {
      drain(stream);
    }
  }
}

CUresult cuStreamSynchronize(CUstream stream) {
  bool is_null = stream <= CU_STREAM_LEGACY;
  TRY(resolve_stream(&stream));
  TRY(check_no_capture(stream));
  int64_t start = recording_start();
  if (is_null) {
    drain_context(stream->context, true);
  }
  drain(stream);
  release_pools();
  record_call(__func__, start);
  return CUDA_SUCCESS;
}
PER_THREAD_TWIN(cuStreamSynchronize, (CUstream stream), (stream))

CUresult cuStreamQuery(CUstream stream) {
  bool is_null = stream <= CU_STREAM_LEGACY;
  TRY(resolve_stream(&stream));
  TRY(check_no_capture(stream));
  for (CUstream other = is_null ? first_stream(stream->context) : NULL; other; other = other->next) {
    if (!other->blocking) {
      continue;
    }
    TRY(check_no_capture(other));
    if (other->pending) {
      return CUDA_ERROR_NOT_READY;
    }
  }
  return stream->pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}
PER_THREAD_TWIN(cuStreamQuery, (CUstream stream), (stream))
