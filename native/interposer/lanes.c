#include "lanes.h"

#include <stdlib.h>

#include "fork.h"

pthread_mutex_t lanes_lock = PTHREAD_MUTEX_INITIALIZER;
struct lane *lanes;
atomic_int captures;

static void forget_lanes(void) {
  for (struct lane *lane = lanes; lane; lane = lane->next) {
    lane->stream = NULL;
  }
  lanes = NULL;
  captures = 0;
  pthread_mutex_init(&lanes_lock, NULL);
}
AFTER_FORK(forget_lanes)

/* Needs lanes_lock. */
static struct lane *existing_lane(CUstream stream, CUcontext context) {
  struct lane *lane = lanes;
  for (; lane; lane = lane->next) {
    if (lane->stream == stream && (stream > CU_STREAM_PER_THREAD || lane->context == context) &&
        (stream != CU_STREAM_PER_THREAD || pthread_equal(lane->thread, pthread_self()))) {
      break;
    }
  }
  return lane;
}

void forget_lanes_of(CUcontext context) {
  for (struct lane *lane = lanes; lane; lane = lane->next) {
    if (lane->context != context) {
      continue;
    }
    lane->stream = NULL;
    lane->context = NULL; /* its events have gone with it */
    lane->watch_until = 0;
    lane->was_busy = false;
  }
}

/* Needs lanes_lock. */
static struct lane *add_lane(CUstream stream, CUcontext context, const struct gpu *gpu) {
  struct lane *lane = lanes;
  while (lane && (lane->stream || lane->watch_until || lane->launched || (lane->context && lane->context != context))) {
    lane = lane->next;
  }
  if (!lane) {
    if (!(lane = calloc(1, sizeof *lane))) {
      return NULL;
    }
    pthread_mutex_init(&lane->lock, NULL);
    lane->next = lanes;
    lanes = lane;
  }
  struct progress fresh = {.busy_ns = lane->busy_ns};
  for (int i = 0; lane->context && i < MARKERS; i++) {
    fresh.events[i] = lane->progress.events[i];
  }
  lane->progress = fresh;
  lane->gpu = gpu && gpu->limits.compute ? gpu : NULL;
  lane->thread = pthread_self();
  lane->last_marker = NULL;
  lane->allowance = 0;
  lane->context = context;
  lane->stream = stream;
  return lane;
}

CUresult find_lane(CUstream stream, struct lane **lane) {
  CUcontext context = NULL;
  if (stream <= CU_STREAM_PER_THREAD) {
    REAL(cuCtxGetCurrent, &context);
  }
  pthread_mutex_lock(&lanes_lock);
  *lane = existing_lane(stream, context);
  pthread_mutex_unlock(&lanes_lock);
  if (*lane || (stream > CU_STREAM_PER_THREAD && REAL(cuStreamGetCtx, stream, &context) != CUDA_SUCCESS) || !context) {
    return CUDA_SUCCESS;
  }
  struct gpu *gpu;
  TRY(gpu_of(device_of(context), &gpu));
  pthread_mutex_lock(&lanes_lock);
  bool sampling = start_sampling();
  if (sampling && !(*lane = existing_lane(stream, context))) {
    *lane = add_lane(stream, context, gpu);
  }
  pthread_mutex_unlock(&lanes_lock);
  return *lane ? CUDA_SUCCESS : sampling ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_OPERATING_SYSTEM;
}

/* A destroyed stream's work goes on, so the lane is watched by its last marker until that is done. */
CUresult cuStreamDestroy_v2(CUstream stream) {
  if (!settings()->limits_compute || stream <= CU_STREAM_PER_THREAD) {
    return REAL(cuStreamDestroy_v2, stream);
  }
  bool was_capturing = captures && is_capturing(stream);
  pthread_mutex_lock(&lanes_lock);
  struct lane *lane = existing_lane(stream, NULL);
  pthread_mutex_unlock(&lanes_lock);
  if (lane && !was_capturing) {
    mark_lane(lane, stream);
  }
  pthread_mutex_lock(&lanes_lock);
  if (lane) {
    lane->stream = NULL;
  }
  pthread_mutex_unlock(&lanes_lock);
  return REAL(cuStreamDestroy_v2, stream);
}

static void begin_capture(void) {
  pthread_mutex_lock(&lanes_lock);
  captures++;
  for (struct lane *lane = lanes; lane; lane = lane->next) {
    lane->open = false;
  }
  pthread_mutex_unlock(&lanes_lock);
}

#define BEGIN_CAPTURE_FORM(symbol, parameters, ...) \
  CUresult symbol parameters {                      \
    begin_capture();                                \
    CUresult result = REAL(symbol, __VA_ARGS__);    \
    captures -= result != CUDA_SUCCESS;             \
    return result;                                  \
  }
#define BEGIN_CAPTURE(symbol, ...) \
  BEGIN_CAPTURE_FORM(symbol, __VA_ARGS__) BEGIN_CAPTURE_FORM(symbol##_ptsz, __VA_ARGS__)

BEGIN_CAPTURE(cuStreamBeginCapture, (CUstream stream), stream)
BEGIN_CAPTURE(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), stream, mode)
BEGIN_CAPTURE(cuStreamBeginCaptureToGraph,
              (CUstream stream, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges, size_t count,
               CUstreamCaptureMode mode),
              stream, graph, after, edges, count, mode)

/* A capture can end with an error, and an error can leave it going. */
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  bool was_capturing = is_capturing(stream);
  CUresult result = REAL(cuStreamEndCapture, stream, graph);
  if (was_capturing && !is_capturing(stream) && captures > 0) {
    captures--;
  }
  return result;
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph) {
  return cuStreamEndCapture(per_thread(stream), graph);
}
