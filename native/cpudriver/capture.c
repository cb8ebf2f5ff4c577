#include "capture.h"

#include "graph.h"
#include "stream.h"

/* Captures in global mode forbid unsafe calls on every thread, and one such call invalidates them all. */
static atomic_int global_capture_count;
static atomic_bool global_captures_invalidated;

static __thread CUstreamCaptureMode thread_mode;
static __thread CUstream thread_capture; /* where this thread began a capture that is not relaxed */

CUresult capture_forbid(CUstream stream) {
  if (stream && stream->capture) {
    stream->capture_invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }

  if (thread_capture && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
    thread_capture->capture_invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }

  if (global_capture_count && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
    global_captures_invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  return CUDA_SUCCESS;
}

void capture_abandon(CUstream stream) {
  CUgraph graph;
  if (cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) {
    graph_release(graph);
  }
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CUstreamCaptureMode previous = thread_mode;
  thread_mode = *mode;
  *mode = previous;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  if (stream_is_legacy(stream)) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  TRY(stream_resolve(&stream));
  if (stream->capture) {
    return CUDA_ERROR_ILLEGAL_STATE;
  }

  CUgraph graph = graph_create();
  if (!graph) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  if (mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
    bool first = global_capture_count++ == 0;
    if (first) {
      global_captures_invalidated = false;
    }
  }
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
    thread_capture = stream;
  }

  stream->capture_mode = mode;
  stream->capture_invalidated = false;
  stream->capture = graph;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  TRY(stream_resolve(&stream));

  *graph = atomic_exchange(&stream->capture, NULL);
  if (!*graph) {
    return CUDA_ERROR_ILLEGAL_STATE;
  }

  bool invalidated = stream->capture_invalidated;
  if (stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
    invalidated = invalidated || global_captures_invalidated;
    global_capture_count--;
  }
  if (thread_capture == stream) {
    thread_capture = NULL;
  }

  if (invalidated) {
    graph_release(*graph);
    *graph = NULL;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  }
  return CUDA_SUCCESS;
}

static CUstreamCaptureStatus capture_status(CUstream stream) {
  if (!stream->capture) {
    return CU_STREAM_CAPTURE_STATUS_NONE;
  }
  return stream->capture_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  TRY(stream_resolve(&stream));
  *status = capture_status(stream);
  return CUDA_SUCCESS;
}

PER_THREAD_TWIN(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), (stream, mode))
PER_THREAD_TWIN(cuStreamEndCapture, (CUstream stream, CUgraph *graph), (stream, graph))
PER_THREAD_TWIN(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status), (stream, status))
