/* One event of a trace. The Go binding, the CPU driver and the CUPTI adapter all report their events in this form. */
#ifndef GORUN_ACTIVITY_H
#define GORUN_ACTIVITY_H

#include <stdint.h>
#include <time.h>

enum activity_kind {
  ACTIVITY_SPAN,         /* a call as its caller saw it, which includes any interposer's time */
  ACTIVITY_DRIVER_CALL,  /* a call as the driver saw it */
  ACTIVITY_RUNTIME_CALL, /* a call to the CUDA runtime */
  ACTIVITY_KERNEL,
  ACTIVITY_COPY,
  ACTIVITY_FILL, /* a memset */
};

struct activity {
  const char *name;          /* borrowed; it must last until the trace is written */
  int64_t start;             /* nanoseconds, by activity_now */
  int64_t end;               /* likewise */
  uint64_t bytes;            /* of a copy or a memset */
  uint32_t kind;             /* an enum activity_kind */
  uint32_t correlation;      /* the same for a call and for the work that it launched */
  uint32_t stream_or_thread; /* device work's stream, or a call's thread, where 0 is the one that runs the steps */
};

/* Receives an activity, which it must copy. Any thread may call it. */
typedef void (*activity_sink)(const struct activity *);

/* Returns the wall clock in nanoseconds, because that is the clock that nodes can agree on. */
static inline int64_t activity_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Makes the CPU driver report its calls and its work to the sink, as CUPTI does for a GPU. Null stops it. The
 * driver's correlation numbers stay below 2^31. */
__attribute__((visibility("default"))) void gorunCpuRecord(activity_sink sink);

#endif
