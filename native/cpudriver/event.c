/* Events. Each record gets a number, and the event is complete once the latest one has run. */
#include <time.h>

#include "driver.h"

struct CUevent_st {
  atomic_int references; /* the handle, and each queued record or wait */
  atomic_ulong recorded, reached;
  _Atomic int64_t reached_ns;
  _Atomic(CUstream) captured_in; /* if its latest record was during a capture */
};

struct occurrence {
  CUevent event;
  unsigned long number;
};

static void release(CUevent event) {
  if (--event->references == 0) {
    free(event);
  }
}

static void reach(long threads, const void *args) {
  const struct occurrence *o = args;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  o->event->reached_ns = now.tv_sec * 1000000000LL + now.tv_nsec;
  if (o->event->reached < o->number) {
    o->event->reached = o->number;
  }
  release(o->event);
}

static void await(long threads, const void *args) {
  const struct occurrence *o = args;
  while (o->event->reached < o->number) {
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
  }
  release(o->event);
}

static CUresult submit_occurrence(CUstream stream, const struct host_kernel *kernel, CUevent event, bool is_new) {
  if (!event) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  TRY(resolve_stream(&stream));
  /* A capture here is one stream's work in order: events add nothing to it, and no other stream can join it. */
  if (is_new) {
    event->captured_in = stream->capture ? stream : NULL;
  }
  CUstream origin = event->captured_in;
  if (origin && origin != stream && origin->capture) {
    return check_no_capture(origin);
  }
  if (stream->capture) {
    return CUDA_SUCCESS;
  }
  event->references++;
  struct occurrence occurrence = {event, is_new ? ++event->recorded : event->recorded};
  return submit(stream, kernel, 1, &occurrence);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  CUcontext context;
  TRY(current_context(&context));
  if (!(*event = calloc(1, sizeof **event))) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  (*event)->references = 1;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
  if (!event) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  release(event);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  static const struct host_kernel record = {"event record", reach, sizeof(struct occurrence), 0};
  return submit_occurrence(stream, &record, event, true);
}
PER_THREAD_TWIN(cuEventRecord, (CUevent event, CUstream stream), (event, stream))

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  static const struct host_kernel wait = {"event wait", await, sizeof(struct occurrence), 1};
  return submit_occurrence(stream, &wait, event, false);
}
PER_THREAD_TWIN(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), (stream, event, flags))

CUresult cuEventQuery(CUevent event) {
  if (!event) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  TRY(check_no_capture(NULL));
  return event->reached < event->recorded ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  if (!event) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  TRY(check_no_capture(NULL));
  event->references++;
  await(1, &(struct occurrence){event, event->recorded});
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
  TRY(cuEventQuery(start));
  TRY(cuEventQuery(end));
  if (!start->recorded || !end->recorded) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  *ms = (float)((double)(end->reached_ns - start->reached_ns) / 1e6);
  return CUDA_SUCCESS;
}
