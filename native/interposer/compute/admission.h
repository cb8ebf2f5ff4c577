/* The two steps that surround every call which puts work on a stream:
 *
 *     struct admission admission = admission_begin(handle, work);
 *     RETURN_IF_ERROR(admission.error);
 *     ... the driver's call ...
 *     admission_end(admission.stream, handle);
 *
 * This is the library's hottest path, so it is inline. It takes no lock and reads no clock: it finds the stream's
 * record in a per-thread cache, and takes the work's estimated time from its allowance. Everything else is the slow
 * path. DEFINE_SCHEDULED wraps a driver function in these steps. */
#ifndef GORUN_ADMISSION_H
#define GORUN_ADMISSION_H

#include "../swap/room.h"
#include "costs.h"
#include "streams.h"

/* The first two places of the cache are for CU_STREAM_LEGACY and CU_STREAM_PER_THREAD. A hash picks among the rest. */
#define ADMISSION_CACHE_DEFAULT_STREAMS 2
#define ADMISSION_CACHE_HASH_BITS 3
#define ADMISSION_CACHE_SIZE (ADMISSION_CACHE_DEFAULT_STREAMS + (1 << ADMISSION_CACHE_HASH_BITS))

#define RELAXED_LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define RELAXED_STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

struct admission {
  struct tracked_stream *stream; /* null if the launch needs no tracking */
  CUresult error;                /* if set, the launch must fail with it */
};

/* The streams that this thread has launched on recently. */
extern __thread struct tracked_stream *admission_cache[ADMISSION_CACHE_SIZE]
    __attribute__((tls_model("initial-exec"), visibility("hidden")));

struct admission admission_begin_slowly(CUstream handle, struct work work);
void admission_end_slowly(struct tracked_stream *stream, CUstream handle);

static inline struct tracked_stream **admission_cache_entry(CUstream handle) {
  if (driver_is_default_stream(handle)) {
    return &admission_cache[(uintptr_t)handle - (uintptr_t)CU_STREAM_LEGACY];
  }

  uint64_t hash = hash_u64((uintptr_t)handle) >> (64 - ADMISSION_CACHE_HASH_BITS);
  return &admission_cache[ADMISSION_CACHE_DEFAULT_STREAMS + hash];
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

/* Blocks until the stream may have this work. The handle must not be null: name the default stream. */
static inline __attribute__((always_inline)) struct admission admission_begin(CUstream handle, struct work work) {
  struct tracked_stream *stream = *admission_cache_entry(handle);
  if (!admission_cache_matches(stream, handle) || !RELAXED_LOAD(stream->fast_path_open)) {
    return admission_begin_slowly(handle, work);
  }

  struct short_cost *cost = &costs_of_short_work[costs_index(work.key)];
  int allowance_ns = RELAXED_LOAD(stream->allowance_ns) - RELAXED_LOAD(cost->typical_ns);
  if (RELAXED_LOAD(cost->key) != work.key || allowance_ns < 0) {
    return admission_begin_slowly(handle, work);
  }

  RELAXED_STORE(stream->allowance_ns, allowance_ns);
  if (!work.may_wait) {
    RELAXED_STORE(stream->batch_may_wait, false);
  }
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

/* Defines the wrapper `symbol`, which puts `work` on stream_argument, or on default_stream if that is null. It is
 * scheduled only if `condition` holds. The remaining arguments are the wrapper's parameter list, and the same names to
 * pass to the driver.
 *
 * The wrapper is one jump through a table, which has the driver's own function for when scheduling is off. Both entries
 * begin as the function that does everything, and stay so under swap. Swap's gate comes first, so that a call holds no
 * turn while it waits for its memory.
 */
#define DEFINE_SCHEDULED(symbol, default_stream, stream_argument, condition, work, parameters, ...) \
  static __attribute__((noinline)) CUresult symbol##_scheduled parameters {                         \
    if (!(condition)) {                                                                             \
      return REAL(symbol, __VA_ARGS__);                                                             \
    }                                                                                               \
                                                                                                    \
    CUstream handle = stream_argument ? stream_argument : default_stream;                           \
    struct admission admission = admission_begin(handle, work);                                     \
    RETURN_IF_ERROR(admission.error);                                                               \
                                                                                                    \
    CUresult result = REAL(symbol, __VA_ARGS__);                                                    \
    admission_end(admission.stream, handle);                                                        \
    return result;                                                                                  \
  }                                                                                                 \
                                                                                                    \
  static CUresult symbol##_in_full parameters;                                                      \
  static _Atomic(__typeof__(&symbol)) symbol##_routes[2] = {symbol##_in_full, symbol##_in_full};    \
                                                                                                    \
  static CUresult symbol##_in_full parameters {                                                     \
    if (!config_get()->swaps && real_driver()->symbol) {                                            \
      symbol##_routes[false] = real_driver()->symbol;                                               \
      symbol##_routes[true] = symbol##_scheduled;                                                   \
    }                                                                                               \
    return WHILE_RESIDENT(RELAXED_LOAD(tenant_is_scheduled) ? symbol##_scheduled(__VA_ARGS__)       \
                                                            : REAL(symbol, __VA_ARGS__));           \
  }                                                                                                 \
                                                                                                    \
  CUresult symbol parameters {                                                                      \
    return RELAXED_LOAD(symbol##_routes[RELAXED_LOAD(tenant_is_scheduled)])(__VA_ARGS__);           \
  }

/* Defines a wrapper and its _ptsz twin, whose default stream is the thread's own. */
#define DEFINE_SCHEDULED_TWINS(symbol, ...)               \
  DEFINE_SCHEDULED(symbol, CU_STREAM_LEGACY, __VA_ARGS__) \
  DEFINE_SCHEDULED(symbol##_ptsz, CU_STREAM_PER_THREAD, __VA_ARGS__)

/* The stream_argument of a function that takes none. */
#define NO_STREAM ((CUstream)NULL)

#endif
