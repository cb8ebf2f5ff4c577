/* Streams run work in order. Short work on an idle stream runs inside the call that submits it. Other work queues
 * for the stream's worker thread, which starts when it is first needed. */
#ifndef GORUN_CPUDRIVER_STREAM_H
#define GORUN_CPUDRIVER_STREAM_H

#include <pthread.h>

#include "context.h"
#include "work.h"

/* A destroyed stream is reused and never freed, so a context's list of streams can be walked without a lock. */
struct CUstream_st {
  /* Set when the stream is made. */
  CUcontext context;
  CUstream next;            /* in the context's list */
  const void *owner_thread; /* identifies the thread whose default stream this is; otherwise null */
  CUgreenCtx green_context; /* null unless cuGreenCtxStreamCreate made it */
  uint32_t number;          /* as traces show it */
  bool blocking;            /* whether synchronising the null stream waits for this one */

  pthread_mutex_t lock;   /* guards the queue, has_worker, and writes to `pending` */
  pthread_cond_t changed; /* signalled when the stream becomes busy, idle or destroyed */
  struct work_list queue;
  atomic_int pending; /* how many pieces of work are queued or running */
  bool has_worker;
  atomic_bool destroyed;

  /* Set by capture.c. */
  _Atomic(CUgraph) capture; /* while it is not null, work goes into this graph and does not run */
  CUstreamCaptureMode capture_mode;
  atomic_bool capture_invalidated;
};

/* Reports whether a handle means the null stream. */
static inline bool stream_is_legacy(CUstream handle) {
  return handle == NULL || handle == CU_STREAM_LEGACY;
}

/* Reports whether a handle means the null stream or the thread's default one, and so is not a pointer. */
static inline bool stream_is_default(CUstream handle) {
  return (uintptr_t)handle <= (uintptr_t)CU_STREAM_PER_THREAD;
}

/* The part of stream_resolve that finds a default stream in the current context, and makes it if need be. */
CUresult stream_resolve_default(CUstream *stream);

/* Replaces a caller's handle by the stream that it means. Every other function here takes a resolved stream. */
static inline CUresult stream_resolve(CUstream *stream) {
  if (stream_is_default(*stream)) {
    return stream_resolve_default(stream);
  }
  return (*stream)->destroyed ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
}

/* Returns a new stream, or null if the host is out of memory. */
CUstream stream_create(CUcontext context, bool blocking);

/* Invalidates the stream's handle. As on a GPU, its queued work still runs. */
void stream_destroy(CUstream stream);

/* Runs the work now, queues a copy of it, or adds a copy to the graph that the stream is capturing. */
CUresult stream_submit(CUstream stream, const struct work *work);

/* Returns the head of a context's list of streams, or null. */
CUstream stream_first(CUcontext context);

/* These block until there is no work left: on one stream, on a context's blocking streams, or on all its streams. */
void stream_wait(CUstream stream);
void stream_wait_blocking(CUcontext context);
void stream_wait_all(CUcontext context);

#endif
