/* Turns CUPTI's activity records into ours. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cupti_records.h"
#include "recorder.h"

enum {
  BUFFER_BYTES = 8 << 20
};

#define CUPTI_CALLS(X)                                                                                 \
  X(ActivityRegisterCallbacks,                                                                         \
    (void (*)(uint8_t **, size_t *, size_t *), void (*)(void *, uint32_t, uint8_t *, size_t, size_t))) \
  X(ActivityEnable, (int))                                                                             \
  X(ActivityDisable, (int))                                                                            \
  X(ActivityFlushAll, (uint32_t))                                                                      \
  X(ActivityGetNextRecord, (uint8_t *, size_t, const uint32_t **))                                     \
  X(ActivityGetNumDroppedRecords, (void *, uint32_t, size_t *))                                        \
  X(GetCallbackName, (int, uint32_t, const char **))                                                   \
  X(GetResultString, (int, const char **))                                                             \
  X(GetTimestamp, (uint64_t *))                                                                        \
  X(SetThreadIdType, (int))

#define POINTER(name, parameters) int(*name) parameters;

static struct {
  CUPTI_CALLS(POINTER)
} cupti;

static const int kinds[] = {RECORD_DRIVER_CALL, RECORD_RUNTIME_CALL, RECORD_KERNEL,
                            RECORD_COPY,        RECORD_FILL,         RECORD_PEER_COPY};
static int64_t clock_offset;
static uint32_t stepping_thread;
static atomic_size_t lost;

const char *cupti_load(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) {
    return dlerror();
  }
#define NEED(name, parameters)                       \
  if (!(cupti.name = dlsym(library, "cupti" #name))) \
    return "it has no cupti" #name;
  CUPTI_CALLS(NEED)
  return NULL;
}

static const char *copy_name(const struct copy_record *copy) {
  switch (copy->copyKind) { /* as PyTorch names them */
  case HOST_TO_DEVICE:
    return copy->srcKind == PAGEABLE ? "Memcpy HtoD (Pageable -> Device)" : "Memcpy HtoD (Pinned -> Device)";
  case DEVICE_TO_HOST:
    return copy->dstKind == PAGEABLE ? "Memcpy DtoH (Device -> Pageable)" : "Memcpy DtoH (Device -> Pinned)";
  case DEVICE_TO_DEVICE:
    return "Memcpy DtoD (Device -> Device)";
  case PEER_TO_PEER:
    return "Memcpy PtoP (Device -> Device)";
  default:
    return "Memcpy";
  }
}

static void convert(const uint32_t *record) {
  const struct call_record *call = (const void *)record;
  const struct kernel_record *kernel = (const void *)record;
  const struct copy_record *copy = (const void *)record;
  struct activity a;
  switch (*record) {
  case RECORD_DRIVER_CALL:
  case RECORD_RUNTIME_CALL:
    a = (struct activity){"call",
                          call->start,
                          call->end,
                          0,
                          *record == RECORD_DRIVER_CALL ? ACTIVITY_DRIVER_CALL : ACTIVITY_RUNTIME_CALL,
                          call->correlationId,
                          call->threadId == stepping_thread ? 0 : call->threadId};
    cupti.GetCallbackName(*record == RECORD_DRIVER_CALL ? DOMAIN_DRIVER : DOMAIN_RUNTIME, call->cbid, &a.name);
    break;
  case RECORD_KERNEL:
    a = (struct activity){kernel->name,    kernel->start,         kernel->end,     0,
                          ACTIVITY_KERNEL, kernel->correlationId, kernel->streamId};
    break;
  case RECORD_FILL:
    a = (struct activity){"Memset (Device)", copy->start,         copy->end,     copy->bytes,
                          ACTIVITY_FILL,     copy->correlationId, copy->streamId};
    break;
  case RECORD_COPY:
  case RECORD_PEER_COPY:
    a = (struct activity){copy_name(copy), copy->start,         copy->end,     copy->bytes,
                          ACTIVITY_COPY,   copy->correlationId, copy->streamId};
    if (*record == RECORD_PEER_COPY) {
      a.correlation = ((const struct peer_copy_record *)record)->correlationId;
    }
    break;
  default:
    return;
  }
  if (!a.start || a.end < a.start) {
    return; /* it had not ended */
  }
  a.start += clock_offset;
  a.end += clock_offset;
  recorder_add(&a);
}

static void lend_buffer(uint8_t **buffer, size_t *bytes, size_t *most_records) {
  *bytes = (*buffer = malloc(BUFFER_BYTES)) ? BUFFER_BYTES : 0;
  *most_records = 0;
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t used) {
  size_t dropped = 0;
  for (const uint32_t *record = NULL; used && !cupti.ActivityGetNextRecord(buffer, used, &record);) {
    convert(record);
  }
  cupti.ActivityGetNumDroppedRecords(context, stream, &dropped);
  lost += dropped;
  free(buffer);
}

static const char *reason(int result) {
  const char *text = "an unknown error";
  cupti.GetResultString(result, &text);
  return result ? text : NULL;
}

/* CUPTI's clock is usually the wall clock, but that is not promised. The quickest look is the best. */
static void align_clock(void) {
  for (int64_t look = 0, quickest = INT64_MAX; look < 100; look++) {
    uint64_t theirs = 0;
    int64_t before = activity_now();
    cupti.GetTimestamp(&theirs);
    int64_t took = activity_now() - before;
    if (took < quickest) {
      clock_offset = before + (quickest = took) / 2 - (int64_t)theirs;
    }
  }
}

const char *cupti_start(void) {
  stepping_thread = (uint32_t)syscall(SYS_gettid);
  lost = 0;
  cupti.SetThreadIdType(THREAD_IDS_OF_THE_SYSTEM);
  int result = cupti.ActivityRegisterCallbacks(lend_buffer, take_buffer);
  for (size_t i = 0; !result && i < sizeof kinds / sizeof *kinds; i++) {
    result = cupti.ActivityEnable(kinds[i]);
  }
  align_clock();
  return reason(result);
}

const char *cupti_stop(size_t *dropped) {
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
    cupti.ActivityDisable(kinds[i]);
  }
  int result = cupti.ActivityFlushAll(FLUSH_FORCED);
  *dropped = lost;
  return reason(result);
}
