/* The calls after which the sampler may no longer query a stream: destroying it, and beginning a capture. */
#include "markers.h"
#include "streams.h"

/* A destroyed stream's work goes on, so it gets a last marker, which the sampler queries in its place. */
CUresult cuStreamDestroy_v2(CUstream handle) {
  if (!config_get()->has_compute_limit || driver_is_default_stream(handle)) {
    return REAL(cuStreamDestroy_v2, handle);
  }

  struct tracked_stream *stream = streams_find(handle, NULL);
  if (stream) {
    bool is_capturing = streams_active_captures != 0 && driver_is_capturing(handle);
    if (!is_capturing) {
      markers_record(stream, handle);
    }
    streams_remove(stream);
  }
  return REAL(cuStreamDestroy_v2, handle);
}

/* Defines the wrapper `symbol` of a call that begins a capture, from its parameter list and the same names. */
#define DEFINE_BEGIN_CAPTURE(symbol, parameters, ...) \
  CUresult symbol parameters {                        \
    streams_begin_capture();                          \
    CUresult result = REAL(symbol, __VA_ARGS__);      \
    if (result != CUDA_SUCCESS) {                     \
      streams_end_capture();                          \
    }                                                 \
    return result;                                    \
  }

#define DEFINE_BEGIN_CAPTURE_TWINS(symbol, ...) \
  DEFINE_BEGIN_CAPTURE(symbol, __VA_ARGS__)     \
  DEFINE_BEGIN_CAPTURE(symbol##_ptsz, __VA_ARGS__)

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
    streams_end_capture();
  }
  return result;
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph) {
  return cuStreamEndCapture(driver_per_thread_stream(stream), graph);
}
