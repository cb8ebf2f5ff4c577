/* The calls after which the sampler may no longer query a stream: destroying it, and beginning a capture. */
#include "../swap/room.h"
#include "captures.h"
#include "markers.h"

/* A destroyed stream's work goes on, so it gets a last marker, which the sampler queries in its place. */
static void stop_tracking(CUstream handle) {
  struct tracked_stream *stream = streams_find(handle, NULL);
  if (!stream) {
    return;
  }

  bool is_capturing = captures_are_active() && driver_is_capturing(handle);
  if (!is_capturing) {
    CUstreamCaptureMode mode = driver_relax_capture_mode();
    markers_close(stream, handle);
    driver_restore_capture_mode(mode);
  }
  streams_remove(stream);
}

CUresult cuStreamDestroy_v2(CUstream handle) {
  if (driver_is_default_stream(handle)) {
    return REAL(cuStreamDestroy_v2, handle);
  }

  stop_tracking(handle);
  CUresult result = REAL(cuStreamDestroy_v2, handle);

  /* Destroying the stream where a capture began is the end of that capture. */
  if (result == CUDA_SUCCESS && captures_are_active()) {
    captures_end(handle);
  }
  return result;
}

static CUresult record_capture(CUstream origin) {
  return captures_begin(origin) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Memory cannot move during a capture, so one begins only while it is all on the GPU. */
static CUresult prepare_capture(CUstream origin) {
  RETURN_IF_ERROR(WHILE_RESIDENT(record_capture(origin)));
  if (swap_is_on()) {
    gate_await_synchronizing();
  }
  return CUDA_SUCCESS;
}

/* Defines the wrapper `symbol` of a call that begins a capture on `stream`, or on default_stream if that is null, from
 * its parameter list and the same names. */
#define DEFINE_BEGIN_CAPTURE(symbol, default_stream, parameters, ...) \
  CUresult symbol parameters {                                        \
    CUstream origin = stream ? stream : default_stream;               \
    RETURN_IF_ERROR(prepare_capture(origin));                         \
                                                                      \
    CUresult result = REAL(symbol, __VA_ARGS__);                      \
    if (result != CUDA_SUCCESS) {                                     \
      captures_end(origin);                                           \
    }                                                                 \
    return result;                                                    \
  }

#define DEFINE_BEGIN_CAPTURE_TWINS(symbol, ...)               \
  DEFINE_BEGIN_CAPTURE(symbol, CU_STREAM_LEGACY, __VA_ARGS__) \
  DEFINE_BEGIN_CAPTURE(symbol##_ptsz, CU_STREAM_PER_THREAD, __VA_ARGS__)

DEFINE_BEGIN_CAPTURE_TWINS(cuStreamBeginCapture, (CUstream stream), stream)

DEFINE_BEGIN_CAPTURE_TWINS(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), stream, mode)

DEFINE_BEGIN_CAPTURE_TWINS(cuStreamBeginCaptureToGraph,
                           (CUstream stream, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges,
                            size_t count, CUstreamCaptureMode mode),
                           stream, graph, after, edges, count, mode)

/* The result does not say whether the capture ended: some errors end it, and others leave it running. */
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  bool was_capturing = driver_is_capturing(stream);
  CUresult result = REAL(cuStreamEndCapture, stream, graph);
  if (was_capturing && !driver_is_capturing(stream)) {
    captures_end(stream);
  }
  return result;
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph) {
  return cuStreamEndCapture(driver_per_thread_stream(stream), graph);
}
