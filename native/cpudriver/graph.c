/* Stream capture and graphs. A graph is one stream's work in order; an executable shares it.
 * As on a GPU, querying or awaiting a stream or an event spoils a capture, so tests catch an interposer that does. */
#include "driver.h"

static atomic_int global_captures;
static atomic_bool global_captures_failed;
static __thread CUstreamCaptureMode thread_mode;
static __thread CUstream thread_capture;

CUresult check_no_capture(CUstream stream) {
  if (!(stream && stream->capture)) {
    stream = thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED ? NULL : thread_capture;
  }
  if (stream) {
    stream->capture_failed = true;
  } else if (global_captures && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
    global_captures_failed = true;
  } else {
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CUstreamCaptureMode previous = thread_mode;
  thread_mode = *mode;
  *mode = previous;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  if (stream <= CU_STREAM_LEGACY) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  TRY(resolve_stream(&stream));
  if (stream->capture) {
    return CUDA_ERROR_ILLEGAL_STATE;
  }
  CUgraph graph = calloc(1, sizeof *graph);
  if (!graph) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  graph->references = 1;
  graph->last = &graph->first;
  if (mode == CU_STREAM_CAPTURE_MODE_GLOBAL && global_captures++ == 0) {
    global_captures_failed = false;
  }
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
    thread_capture = stream;
  }
  stream->capture_mode = mode;
  stream->capture_failed = false;
  stream->capture = graph;
  return CUDA_SUCCESS;
}
PER_THREAD_TWIN(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), (stream, mode))

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  TRY(resolve_stream(&stream));
  if (!(*graph = atomic_exchange(&stream->capture, NULL))) {
    return CUDA_ERROR_ILLEGAL_STATE;
  }
  bool global = stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool failed = stream->capture_failed || (global && global_captures_failed);
  global_captures -= global;
  if (thread_capture == stream) {
    thread_capture = NULL;
  }
  if (!failed) {
    return CUDA_SUCCESS;
  }
  cuGraphDestroy(*graph);
  *graph = NULL;
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}
PER_THREAD_TWIN(cuStreamEndCapture, (CUstream stream, CUgraph *graph), (stream, graph))

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  TRY(resolve_stream(&stream));
  *status = !stream->capture         ? CU_STREAM_CAPTURE_STATUS_NONE
            : stream->capture_failed ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return CUDA_SUCCESS;
}
PER_THREAD_TWIN(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status), (stream, status))

CUresult cuGraphDestroy(CUgraph graph) {
  if (!graph) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (--graph->references) {
    return CUDA_SUCCESS;
  }
  for (struct work *work = graph->first, *next; work; work = next) {
    next = work->next;
    if (work->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      free(((struct memory_node *)work->args)->memory);
    }
    free(work);
  }
  free(graph);
  return CUDA_SUCCESS;
}

struct CUgraphExec_st {
  CUgraph graph;
  struct host_kernel replay;
  bool allocates;
};

static void replay(long threads, const void *args) {
  CUgraph graph = *(const CUgraph *)args;
  for (const struct work *work = graph->first; work; work = work->next) {
    work->kernel.run(work->threads, work->args);
  }
  cuGraphDestroy(graph);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags) {
  if (!graph) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (!(*exec = malloc(sizeof **exec))) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  **exec = (struct CUgraphExec_st){graph, {"graph", replay, sizeof(CUgraph), 0}, false};
  for (const struct work *work = graph->first; work; work = work->next) {
    (*exec)->replay.background |= work->kernel.background;
    (*exec)->allocates |= work->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC;
  }
  graph->references++;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
  if (!exec) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  TRY(resolve_stream(&stream));
  if (stream->capture) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  if (exec->allocates) {
    TRY(back_graph(exec->graph));
  }
  exec->graph->references++;
  return submit_shown(__func__, ACTIVITY_KERNEL, 0, stream, &exec->replay, 1, &exec->graph);
}
PER_THREAD_TWIN(cuGraphLaunch, (CUgraphExec exec, CUstream stream), (exec, stream))

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  if (!exec) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  cuGraphDestroy(exec->graph);
  free(exec);
  return CUDA_SUCCESS;
}
