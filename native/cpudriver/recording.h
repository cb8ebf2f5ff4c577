/* The driver's own record of its calls and its work, which stands in for CUPTI when a job is traced. While nothing is
 * recording, each function here costs one load and a branch. */
#ifndef GORUN_CPUDRIVER_RECORDING_H
#define GORUN_CPUDRIVER_RECORDING_H

#include "../cuda/activity.h"
#include "stream.h"

/* Where records go, or null. gorunCpuRecord sets it. */
extern _Atomic activity_sink recording_sink;

static inline bool recording_is_on(void) {
  return atomic_load_explicit(&recording_sink, memory_order_relaxed) != NULL;
}

/* Returns the time at which a call starts, or 0 if nothing is recording. */
static inline int64_t recording_call_start(void) {
  return recording_is_on() ? activity_now() : 0;
}

/* Records a call that submitted no work, and that ends now. `call` must be a static string. */
void recording_call_end(const char *call, int64_t start_ns);

/* The part of recording_submit that runs while something is recording. */
CUresult recording_submit_traced(const char *call, enum activity_kind kind, uint64_t bytes, CUstream stream,
                                 const struct work *work);

/* Like stream_submit, for work that a trace shows. It records both the call, whose name must be a static string, and
 * the work when that runs. `bytes` is the size of a copy or a memset. */
static inline CUresult recording_submit(const char *call, enum activity_kind kind, uint64_t bytes, CUstream stream,
                                        const struct work *work) {
  if (recording_is_on()) {
    return recording_submit_traced(call, kind, bytes, stream, work);
  }
  return stream_submit(stream, work);
}

#endif
