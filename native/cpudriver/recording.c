/* The driver's own record of its calls and its work, which stands in for CUPTI. */
#include <string.h>

#include "driver.h"

enum {
  LARGEST_ARGS = 4096
}; /* as on a GPU */

static _Atomic activity_sink recorder;
static atomic_uint correlations;

void gorunCpuRecord(activity_sink sink) {
  recorder = sink;
}

int64_t recording_start(void) {
  return atomic_load_explicit(&recorder, memory_order_relaxed) ? activity_now() : 0;
}

static uint32_t next_correlation(void) {
  return 1 + correlations++ % INT32_MAX;
}

static void finish(struct activity activity) {
  activity_sink sink = recorder;
  activity.end = activity_now();
  if (sink) {
    sink(&activity);
  }
}

void record_call(const char *call, int64_t start) {
  if (start) {
    finish((struct activity){
        .kind = ACTIVITY_DRIVER_CALL, .name = call, .start = start, .correlation = next_correlation()});
  }
}

struct shown_work {
  struct activity activity;
  void (*run)(long threads, const void *args);
  _Alignas(16) char args[LARGEST_ARGS];
};

static void run_shown(long threads, const void *args) {
  struct activity activity; /* a queue holds only as much of the struct as is used */
  void (*run)(long, const void *);
  memcpy(&activity, args, sizeof activity);
  memcpy(&run, (const char *)args + offsetof(struct shown_work, run), sizeof run);
  activity.start = activity_now();
  run(threads, (const char *)args + offsetof(struct shown_work, args));
  finish(activity);
}

static __attribute__((noinline)) CUresult submit_recorded(struct activity call, enum activity_kind kind, uint64_t bytes,
                                                          CUstream stream, const struct host_kernel *kernel,
                                                          long threads, const void *args) {
  TRY(resolve_stream(&stream));
  if (stream->capture || kernel->args_size > LARGEST_ARGS) {
    return submit(stream, kernel, threads, args);
  }
  struct shown_work work;
  work.activity = (struct activity){
      .kind = kind, .name = kernel->name, .bytes = bytes, .correlation = call.correlation, .lane = stream->number};
  work.run = kernel->run;
  if (kernel->args_size) {
    memcpy(work.args, args, kernel->args_size);
  }
  struct host_kernel shown = {kernel->name, run_shown, offsetof(struct shown_work, args) + kernel->args_size,
                              kernel->background};
  CUresult result = submit(stream, &shown, threads, &work);
  finish(call);
  return result;
}

CUresult submit_shown(const char *call, enum activity_kind kind, uint64_t bytes, CUstream stream,
                      const struct host_kernel *kernel, long threads, const void *args) {
  int64_t start = recording_start();
  if (!start) {
    return submit(stream, kernel, threads, args);
  }
  struct activity called = {
      .kind = ACTIVITY_DRIVER_CALL, .name = call, .start = start, .correlation = next_correlation()};
  return submit_recorded(called, kind, bytes, stream, kernel, threads, args);
}
