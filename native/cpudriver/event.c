/* Events. Each cuEventRecord gets the next number, and the event is complete once its latest record has run. */
#include <stdlib.h>
#include <time.h>

#include "capture.h"
#include "stream.h"

enum {
  POLL_INTERVAL_NS = 20000
};

struct CUevent_st {
  atomic_int references;         /* its handle, and each queued record or wait */
  atomic_ulong last_recorded;    /* the number of the latest record */
  atomic_ulong last_completed;   /* the highest number among the records that have run */
  _Atomic int64_t completed_ns;  /* when a record last ran, by CLOCK_MONOTONIC */
  _Atomic(CUstream) captured_in; /* the stream, if the latest record was made during its capture */
};

/* The arguments of a queued record, or of a wait for one. They own one reference to the event. */
struct event_record {
  CUevent event;
  unsigned long number;
};

static void release(CUevent event) {
  if (--event->references == 0) {
    free(event);
  }
}

static void run_record(long threads, const void *args) {
  const struct event_record *record = args;
  CUevent event = record->event;

  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  event->completed_ns = now.tv_sec * 1000000000LL + now.tv_nsec;

  if (event->last_completed < record->number) {
    event->last_completed = record->number;
  }
  release(event);
}

static void run_wait(long threads, const void *args) {
  const struct event_record *record = args;
  while (record->event->last_completed < record->number) {
    nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, NULL);
  }
  release(record->event);
}

static CUresult submit(CUstream stream, const struct host_kernel *kernel, CUevent event, unsigned long number) {
  event->references++;
  struct event_record record = {.event = event, .number = number};
  enum engine engine = kernel->background ? ENGINE_WAIT : ENGINE_NONE;
  struct work work = {.kernel = kernel, .args = &record, .threads = 1, .engine = engine};

  CUresult result = stream_submit(stream, &work);
  if (result != CUDA_SUCCESS) {
    release(event);
  }
  return result;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  CUcontext context;
  TRY(context_current(&context));

  *event = calloc(1, sizeof **event);
  if (!*event) {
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
  static const struct host_kernel kernel = {
      .name = "event record",
      .run = run_record,
      .args_size = sizeof(struct event_record),
  };

  if (!event) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  TRY(stream_resolve(&stream));

  /* A graph here is one stream's work in order, so an event adds nothing to it. */
  if (stream->capture) {
    event->captured_in = stream;
    return CUDA_SUCCESS;
  }

  event->captured_in = NULL;
  return submit(stream, &kernel, event, ++event->last_recorded);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  static const struct host_kernel kernel = {
      .name = "event wait",
      .run = run_wait,
      .args_size = sizeof(struct event_record),
      .background = HOST_KERNEL_WAITS,
  };

  if (!event) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  TRY(stream_resolve(&stream));

  /* On a GPU this wait would join the stream to the other stream's capture. That is not supported here. */
  CUstream origin = event->captured_in;
  if (origin && origin != stream && origin->capture) {
    return capture_forbid(origin);
  }

  if (stream->capture) {
    return CUDA_SUCCESS;
  }
  return submit(stream, &kernel, event, event->last_recorded);
}

CUresult cuEventQuery(CUevent event) {
  if (!event) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  TRY(capture_forbid(NULL));

  return event->last_completed < event->last_recorded ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  if (!event) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  TRY(capture_forbid(NULL));

  event->references++;
  run_wait(1, &(struct event_record){.event = event, .number = event->last_recorded});
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
  TRY(cuEventQuery(start));
  TRY(cuEventQuery(end));
  if (!start->last_recorded || !end->last_recorded) {
    return CUDA_ERROR_INVALID_HANDLE;
  }

  *ms = (float)((double)(end->completed_ns - start->completed_ns) / 1e6);
  return CUDA_SUCCESS;
}

PER_THREAD_TWIN(cuEventRecord, (CUevent event, CUstream stream), (event, stream))
PER_THREAD_TWIN(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), (stream, event, flags))
