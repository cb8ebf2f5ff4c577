/* Creating and destroying streams. */
#include "capture.h"
#include "stream.h"

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  CUcontext context;
  TRY(context_current(&context));

  bool blocking = !(flags & CU_STREAM_NON_BLOCKING);
  *stream = stream_create(context, blocking);
  return *stream ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  if (stream_is_default(stream) || stream->destroyed) {
    return CUDA_ERROR_INVALID_HANDLE;
  }

  capture_abandon(stream); /* or the stream would still be capturing when it is reused */
  stream_destroy(stream);
  return CUDA_SUCCESS;
}

/* CUDA 12 refuses this form for a green context's stream. Later drivers accept it, but an interposer must run on both.
 */
CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  TRY(stream_resolve(&stream));
  if (stream->green_context) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }

  *context = stream->context;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext *context, CUgreenCtx *green) {
  TRY(stream_resolve(&stream));
  if (context) {
    *context = stream->context;
  }
  if (green) {
    *green = stream->green_context;
  }
  return CUDA_SUCCESS;
}

PER_THREAD_TWIN(cuStreamGetCtx, (CUstream stream, CUcontext *context), (stream, context))
PER_THREAD_TWIN(cuStreamGetCtx_v2, (CUstream stream, CUcontext *context, CUgreenCtx *green), (stream, context, green))
