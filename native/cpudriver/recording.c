#include "recording.h"

#include <string.h>

/* The most that a kernel's arguments may take on a GPU. Work with more still runs, but is not recorded. */
enum {
  MAX_ARGS_BYTES = 4096
};

_Atomic activity_sink recording_sink;

void gorunCpuRecord(activity_sink sink) {
  recording_sink = sink;
}

/* Returns the record of a call, with a new correlation number from 1 to INT32_MAX. */
static struct activity call_activity(const char *call, int64_t start_ns) {
  static atomic_uint call_count;

  return (struct activity){
      .kind = ACTIVITY_DRIVER_CALL,
      .name = call,
      .start = start_ns,
      .correlation = 1 + call_count++ % INT32_MAX,
  };
}

/* Ends the activity now, and reports it unless recording has stopped. */
static void finish(struct activity activity) {
  activity.end = activity_now();

  activity_sink sink = recording_sink;
  if (sink) {
    sink(&activity);
  }
}

void recording_call_end(const char *call, int64_t start_ns) {
  finish(call_activity(call, start_ns));
}

/* Traced work is the original work, wrapped in a kernel that times it. */
struct traced_header {
  struct activity activity;
  void (*run)(long threads, const void *args);
};

/* The wrapper's arguments. A queue holds only as much of `args` as the original kernel uses. */
struct traced_args {
  struct traced_header header;
  _Alignas(16) char args[MAX_ARGS_BYTES];
};

static void run_traced(long threads, const void *args) {
  struct traced_header header;
  memcpy(&header, args, sizeof header);

  header.activity.start = activity_now();
  header.run(threads, (const char *)args + offsetof(struct traced_args, args));
  finish(header.activity);
}

CUresult recording_submit_traced(const char *call, enum activity_kind kind, uint64_t bytes, CUstream stream,
                                 const struct work *work) {
  const struct host_kernel *kernel = work->kernel;
  if (stream->capture || kernel->args_size > MAX_ARGS_BYTES) {
    return stream_submit(stream, work);
  }

  struct activity call_record = call_activity(call, activity_now());

  struct traced_args traced;
  traced.header.run = kernel->run;
  traced.header.activity = (struct activity){
      .kind = kind,
      .name = kernel->name,
      .bytes = bytes,
      .correlation = call_record.correlation,
      .stream_or_thread = stream->number,
  };
  if (kernel->args_size) {
    memcpy(traced.args, work->args, kernel->args_size);
  }

  struct host_kernel wrapper = *kernel;
  wrapper.run = run_traced;
  wrapper.args_size += offsetof(struct traced_args, args);

  struct work wrapped = *work;
  wrapped.kernel = &wrapper;
  wrapped.args = &traced;

  CUresult result = stream_submit(stream, &wrapped);
  finish(call_record);
  return result;
}
