/* Waiting for streams and contexts, and asking whether they are idle. The null stream also stands for every blocking
 * stream of its context. */
#include "capture.h"
#include "pool.h"
#include "recording.h"
#include "stream.h"

CUresult cuCtxSynchronize_v2(CUcontext context) {
  TRY(context_resolve(&context));

  stream_wait_all(context);
  pool_trim_all();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  return cuCtxSynchronize_v2(NULL);
}

CUresult cuStreamSynchronize(CUstream stream) {
  bool legacy = stream_is_legacy(stream);
  TRY(stream_resolve(&stream));
  TRY(capture_forbid(stream));

  int64_t start_ns = recording_call_start();
  if (legacy) {
    stream_wait_blocking(stream->context);
  }
  stream_wait(stream);
  pool_trim_all();

  if (start_ns) {
    recording_call_end(__func__, start_ns);
  }
  return CUDA_SUCCESS;
}

static CUresult query_blocking_streams(CUcontext context) {
  for (CUstream stream = stream_first(context); stream; stream = stream->next) {
    if (!stream->blocking) {
      continue;
    }

    TRY(capture_forbid(stream));
    if (stream->pending) {
      return CUDA_ERROR_NOT_READY;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  bool legacy = stream_is_legacy(stream);
  TRY(stream_resolve(&stream));
  TRY(capture_forbid(stream));

  if (legacy) {
    TRY(query_blocking_streams(stream->context));
  }
  return stream->pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

PER_THREAD_TWIN(cuStreamSynchronize, (CUstream stream), (stream))
PER_THREAD_TWIN(cuStreamQuery, (CUstream stream), (stream))
