/* One thing that a trace shows. The binding, the CPU driver and CUPTI's adapter all report these. */
#ifndef GORUN_ACTIVITY_H
#define GORUN_ACTIVITY_H

#include <stdint.h>
#include <time.h>

enum activity_kind {
  ACTIVITY_SPAN, /* a call as its caller saw it, with any interposer's time */
  ACTIVITY_DRIVER_CALL,
  ACTIVITY_RUNTIME_CALL,
  ACTIVITY_KERNEL,
  ACTIVITY_COPY,
  ACTIVITY_FILL,
};

struct activity {
  const char *name;   /* it must last until the trace is written */
  int64_t start, end; /* by activity_now */
  uint64_t bytes;
  uint32_t kind;
  uint32_t correlation; /* joins a call to the work that it launched */
  uint32_t lane;        /* the device's stream, or the host's thread; 0 is the thread that runs the steps */
};

/* Any thread may call it. */
typedef void (*activity_sink)(const struct activity *);

/* The wall clock, since that is the one which nodes can agree on. */
static inline int64_t activity_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* The CPU driver exports this, in place of CUPTI. Null stops it. Its correlations stay below 2^31. */
__attribute__((visibility("default"))) void gorunCpuRecord(activity_sink sink);

#endif
