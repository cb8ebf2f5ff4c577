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

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  TRY(stream_resolve(&stream));
  *context = stream->context;
  return CUDA_SUCCESS;
}

PER_THREAD_TWIN(cuStreamGetCtx, (CUstream stream, CUcontext *context), (stream, context))
