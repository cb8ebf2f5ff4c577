/* Copies and fills. Host and device share one address space, so every direction is the same. */
#include <string.h>

#include "driver.h"

#define HOST(pointer) ((void *)(uintptr_t)(pointer))

KERNEL(copy, void *to; const void *from; size_t bytes;) {
  memmove(a.to, a.from, a.bytes);
}

KERNEL(fill, void *to; int value; size_t bytes;) {
  memset(a.to, a.value, a.bytes);
}

static CUresult submit_copy(const char *call, const char *name, void *to, const void *from, size_t bytes,
                            CUstream stream) {
  struct host_kernel kernel = HOST_KERNEL(copy);
  kernel.name = name;
  return submit_shown(call, ACTIVITY_COPY, bytes, stream, &kernel, bytes > 0, &(struct copy_args){to, from, bytes});
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return submit_copy(__func__, "Memcpy", HOST(to), HOST(from), bytes, stream);
}
PER_THREAD_TWIN(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
                (to, from, bytes, stream))

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  static const struct host_kernel kernel = {"Memset", fill_run, sizeof(struct fill_args), 0};
  return submit_shown(__func__, ACTIVITY_FILL, bytes, stream, &kernel, bytes > 0,
                      &(struct fill_args){HOST(to), value, bytes});
}
PER_THREAD_TWIN(cuMemsetD8Async, (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream),
                (to, value, bytes, stream))

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes) {
  TRY(cuStreamSynchronize(CU_STREAM_LEGACY));
  fill_run(bytes > 0, &(struct fill_args){HOST(to), value, bytes});
  return CUDA_SUCCESS;
}

#define COPIES(direction, To, From)                                                                 \
  CUresult cuMemcpy##direction##_v2(To to, From from, size_t bytes) {                               \
    TRY(cuStreamSynchronize(CU_STREAM_LEGACY));                                                     \
    copy_run(bytes > 0, &(struct copy_args){HOST(to), HOST(from), bytes});                          \
    return CUDA_SUCCESS;                                                                            \
  }                                                                                                 \
  CUresult cuMemcpy##direction##Async_v2(To to, From from, size_t bytes, CUstream stream) {         \
    return submit_copy(__func__, "Memcpy " #direction, HOST(to), HOST(from), bytes, stream);        \
  }                                                                                                 \
  PER_THREAD_TWIN(cuMemcpy##direction##Async_v2, (To to, From from, size_t bytes, CUstream stream), \
                  (to, from, bytes, stream))

COPIES(HtoD, CUdeviceptr, const void *)
COPIES(DtoH, void *, CUdeviceptr)
COPIES(DtoD, CUdeviceptr, CUdeviceptr)
