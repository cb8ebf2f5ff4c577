#include "cupti_source.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cupti_records.h"
#include "recorder.h"

enum {
  CUPTI_OK = 0,
  BUFFER_BYTES = 8 << 20,
  CLOCK_SAMPLES = 100,
};

typedef void (*buffer_request_callback)(uint8_t **buffer, size_t *bytes, size_t *max_records);
typedef void (*buffer_complete_callback)(void *context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t used);

/* A row is X(name without its "cupti", parameters). Every function returns a CUptiResult. */
#define CUPTI_FUNCTIONS(X)                                                                           \
  X(ActivityRegisterCallbacks, (buffer_request_callback request, buffer_complete_callback complete)) \
  X(ActivityEnable, (int kind))                                                                      \
  X(ActivityDisable, (int kind))                                                                     \
  X(ActivityFlushAll, (uint32_t flags))                                                              \
  X(ActivityGetNextRecord, (uint8_t *buffer, size_t used, const uint32_t **record))                  \
  X(ActivityGetNumDroppedRecords, (void *context, uint32_t stream, size_t *dropped))                 \
  X(GetCallbackName, (int domain, uint32_t id, const char **name))                                   \
  X(GetResultString, (int result, const char **text))                                                \
  X(GetTimestamp, (uint64_t *ns))                                                                    \
  X(SetThreadIdType, (int type))

#define POINTER(name, parameters) int(*name) parameters;

static struct {
  CUPTI_FUNCTIONS(POINTER)
} cupti;

static const int recorded_kinds[] = {
    RECORD_DRIVER_CALL, RECORD_RUNTIME_CALL, RECORD_KERNEL, RECORD_COPY, RECORD_FILL, RECORD_PEER_COPY,
};

#define RECORDED_KIND_COUNT (sizeof recorded_kinds / sizeof *recorded_kinds)

static int64_t clock_offset_ns; /* added to a time of CUPTI's, it gives the wall clock */
static uint32_t step_thread;    /* the ID of the thread that runs the steps */
static atomic_size_t dropped_records;

#define RESOLVE_OR_RETURN(name, parameters)   \
  cupti.name = dlsym(library, "cupti" #name); \
  if (!cupti.name) {                          \
    return "it has no cupti" #name;           \
  }

const char *cupti_load(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) {
    return dlerror();
  }

  CUPTI_FUNCTIONS(RESOLVE_OR_RETURN)
  return NULL;
}

static struct activity convert_call(const struct call_record *call, enum activity_kind kind, int domain) {
  struct activity activity = {
      .name = "call",
      .start = call->start,
      .end = call->end,
      .kind = kind,
      .correlation = call->correlationId,
      .stream_or_thread = call->threadId == step_thread ? 0 : call->threadId,
  };
  cupti.GetCallbackName(domain, call->cbid, &activity.name);
  return activity;
}

static struct activity convert_kernel(const struct kernel_record *kernel) {
  return (struct activity){
      .name = kernel->name,
      .start = kernel->start,
      .end = kernel->end,
      .kind = ACTIVITY_KERNEL,
      .correlation = kernel->correlationId,
      .stream_or_thread = kernel->streamId,
  };
}

/* Converts a copy or a memset. */
static struct activity convert_transfer(const struct copy_record *record, enum activity_kind kind, const char *name) {
  return (struct activity){
      .name = name,
      .start = record->start,
      .end = record->end,
      .bytes = record->bytes,
      .kind = kind,
      .correlation = record->correlationId,
      .stream_or_thread = record->streamId,
  };
}

/* Returns the name that PyTorch's profiler gives to such a copy. */
static const char *copy_name(const struct copy_record *copy) {
  switch (copy->copyKind) {
  case COPY_HOST_TO_DEVICE:
    return copy->srcKind == MEMORY_PAGEABLE ? "Memcpy HtoD (Pageable -> Device)" : "Memcpy HtoD (Pinned -> Device)";
  case COPY_DEVICE_TO_HOST:
    return copy->dstKind == MEMORY_PAGEABLE ? "Memcpy DtoH (Device -> Pageable)" : "Memcpy DtoH (Device -> Pinned)";
  case COPY_DEVICE_TO_DEVICE:
    return "Memcpy DtoD (Device -> Device)";
  case COPY_PEER_TO_PEER:
    return "Memcpy PtoP (Device -> Device)";
  default:
    return "Memcpy";
  }
}

/* A peer copy's record is a copy's, except for where it keeps its correlation. */
static struct activity convert_peer_copy(const void *record) {
  const struct peer_copy_record *peer_copy = record;

  struct activity activity = convert_transfer(record, ACTIVITY_COPY, copy_name(record));
  activity.correlation = peer_copy->correlationId;
  return activity;
}

/* Returns all zeroes for a kind of record that is not read. */
static struct activity convert(uint32_t kind, const void *record) {
  switch (kind) {
  case RECORD_DRIVER_CALL:
    return convert_call(record, ACTIVITY_DRIVER_CALL, DOMAIN_DRIVER);
  case RECORD_RUNTIME_CALL:
    return convert_call(record, ACTIVITY_RUNTIME_CALL, DOMAIN_RUNTIME);
  case RECORD_KERNEL:
    return convert_kernel(record);
  case RECORD_FILL:
    return convert_transfer(record, ACTIVITY_FILL, "Memset (Device)");
  case RECORD_COPY:
    return convert_transfer(record, ACTIVITY_COPY, copy_name(record));
  case RECORD_PEER_COPY:
    return convert_peer_copy(record);
  default:
    return (struct activity){0};
  }
}

/* Every record begins with its kind. */
static void add_record(const uint32_t *record) {
  struct activity activity = convert(*record, record);

  bool finished = activity.start && activity.end >= activity.start;
  if (!finished) {
    return;
  }

  activity.start += clock_offset_ns;
  activity.end += clock_offset_ns;
  recorder_add(&activity);
}

/* CUPTI calls this for an empty buffer, which it owns until it passes it to read_buffer. */
static void supply_buffer(uint8_t **buffer, size_t *bytes, size_t *max_records) {
  *buffer = malloc(BUFFER_BYTES);
  *bytes = *buffer ? BUFFER_BYTES : 0;
  *max_records = 0; /* as many as fit */
}

static void read_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t used) {
  const uint32_t *record = NULL;
  while (used > 0 && cupti.ActivityGetNextRecord(buffer, used, &record) == CUPTI_OK) {
    add_record(record);
  }
  free(buffer);

  size_t dropped = 0;
  cupti.ActivityGetNumDroppedRecords(context, stream, &dropped);
  dropped_records += dropped;
}

/* Returns null for success. */
static const char *describe_failure(int result) {
  if (result == CUPTI_OK) {
    return NULL;
  }

  const char *text = "an unknown error";
  cupti.GetResultString(result, &text);
  return text;
}

/* CUPTI's clock is usually the wall clock, but need not be. This reads it between two readings of the wall clock, many
 * times, and trusts the sample whose readings are closest together. */
static int64_t measure_clock_offset(void) {
  int64_t offset = 0;
  int64_t shortest = INT64_MAX;

  for (int sample = 0; sample < CLOCK_SAMPLES; sample++) {
    uint64_t cupti_ns = 0;
    int64_t before = activity_now();
    cupti.GetTimestamp(&cupti_ns);
    int64_t elapsed = activity_now() - before;

    if (elapsed < shortest) {
      shortest = elapsed;
      offset = before + elapsed / 2 - (int64_t)cupti_ns;
    }
  }
  return offset;
}

const char *cupti_start(void) {
  step_thread = (uint32_t)syscall(SYS_gettid);
  dropped_records = 0;
  cupti.SetThreadIdType(THREAD_ID_TYPE_SYSTEM);

  int result = cupti.ActivityRegisterCallbacks(supply_buffer, read_buffer);
  for (size_t i = 0; result == CUPTI_OK && i < RECORDED_KIND_COUNT; i++) {
    result = cupti.ActivityEnable(recorded_kinds[i]);
  }

  clock_offset_ns = measure_clock_offset();
  return describe_failure(result);
}

const char *cupti_stop(size_t *dropped) {
  for (size_t i = 0; i < RECORDED_KIND_COUNT; i++) {
    cupti.ActivityDisable(recorded_kinds[i]);
  }

  int result = cupti.ActivityFlushAll(FLUSH_FORCED);
  *dropped = dropped_records;
  return describe_failure(result);
}
