/* The two steps that surround every call which puts work on a stream:
 *
 *     struct admission admission = admission_begin(handle);
 *     RETURN_IF_ERROR(admission.error);
 *     ... the driver's call ...
 *     admission_end(admission.stream, handle);
 *
 * This is the library's hottest path, so it is inline. It takes no lock and reads no clock: it finds the stream's
 * record in a per-thread cache, and counts down its allowance. Everything else is the slow path. */
#ifndef GORUN_ADMISSION_H
#define GORUN_ADMISSION_H

#include "../core/arithmetic.h"
#include "streams.h"

/* The first two places of the cache are for CU_STREAM_LEGACY and CU_STREAM_PER_THREAD. */
#define ADMISSION_CACHE_SIZE 8
#define ADMISSION_CACHE_DEFAULT_STREAMS 2

#define RELAXED_LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define RELAXED_STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

struct admission {
  struct tracked_stream *stream; /* null if the launch needs no tracking */
  CUresult error;                /* if set, the launch must fail with it */
};

/* The streams that this thread has launched on recently. */
extern __thread struct tracked_stream *admission_cache[ADMISSION_CACHE_SIZE]
    __attribute__((tls_model("initial-exec"), visibility("hidden")));

struct admission admission_begin_slowly(CUstream handle);
void admission_end_slowly(struct tracked_stream *stream, CUstream handle);

static inline struct tracked_stream **admission_cache_entry(CUstream handle) {
  if (driver_is_default_stream(handle)) {
    return &admission_cache[(uintptr_t)handle - (uintptr_t)CU_STREAM_LEGACY];
  }

  uint64_t hash = hash_u64((uintptr_t)handle) >> 40;
  uint64_t places = ADMISSION_CACHE_SIZE - ADMISSION_CACHE_DEFAULT_STREAMS;
  return &admission_cache[ADMISSION_CACHE_DEFAULT_STREAMS + hash % places];
}

/* Reports whether a cached record, which may be null or have been reused, is this stream's. */
static inline bool admission_cache_matches(const struct tracked_stream *stream, CUstream handle) {
  if (!stream || RELAXED_LOAD(stream->handle) != handle) {
    return false;
  }
  if (!driver_is_default_stream(handle)) {
    return true;
  }

  CUcontext context = NULL;
  return REAL(cuCtxGetCurrent, &context) == CUDA_SUCCESS && context == RELAXED_LOAD(stream->context);
}

/* Blocks until the stream may have another launch. The handle must not be null: name the default stream. */
static inline struct admission admission_begin(CUstream handle) {
  struct tracked_stream *stream = *admission_cache_entry(handle);
  if (!admission_cache_matches(stream, handle) || !RELAXED_LOAD(stream->fast_path_open)) {
    return admission_begin_slowly(handle);
  }

  int allowance = RELAXED_LOAD(stream->allowance);
  if (allowance <= 0) {
    return admission_begin_slowly(handle);
  }

  RELAXED_STORE(stream->allowance, allowance - 1);
  return (struct admission){.stream = stream};
}

/* Tells the sampler that the stream has new work. */
static inline void admission_end(struct tracked_stream *stream, CUstream handle) {
  if (!stream) {
    return;
  }

  RELAXED_STORE(stream->launched, true);
  if (!RELAXED_LOAD(stream->fast_path_open)) {
    admission_end_slowly(stream, handle);
  }
}

#endif
