/* Writing and waiting for a 32-bit value in stream order. Processes that share memory signal one another this way. */
#include <sched.h>
#include <time.h>

#include "stream.h"

/* A wait yields the processor at first, so that a prompt signal is seen promptly. After that it sleeps. */
enum {
  YIELDS_BEFORE_SLEEPING = 100,
  POLL_INTERVAL_NS = 20000,
};

/* Compares by the signed difference, as CUDA does, so that a counter may wrap around. */
static bool has_reached(uint32_t counter, uint32_t value) {
  return (int32_t)(counter - value) >= 0;
}

KERNEL(write_value, atomic_uint *cell; uint32_t value;) {
  *a.cell = a.value;
}

KERNEL(wait_value, atomic_uint *cell; uint32_t value;) {
  for (int yields = 0; yields < YIELDS_BEFORE_SLEEPING && !has_reached(*a.cell, a.value); yields++) {
    sched_yield();
  }
  while (!has_reached(*a.cell, a.value)) {
    nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, NULL);
  }
}

static CUresult submit(CUstream stream, const struct host_kernel *kernel, const void *args) {
  TRY(stream_resolve(&stream));

  enum engine engine = kernel->background ? ENGINE_WAIT : ENGINE_NONE;
  return stream_submit(stream, &(struct work){.kernel = kernel, .args = args, .threads = 1, .engine = engine});
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags) {
  static const struct host_kernel kernel = HOST_KERNEL(write_value);

  return submit(stream, &kernel, &(struct write_value_args){.cell = host_pointer(cell), .value = value});
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags) {
  static const struct host_kernel kernel = WAITING_KERNEL(wait_value);

  if (flags != CU_STREAM_WAIT_VALUE_GEQ) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return submit(stream, &kernel, &(struct wait_value_args){.cell = host_pointer(cell), .value = value});
}

PER_THREAD_TWIN(cuStreamWriteValue32_v2, (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags),
                (stream, cell, value, flags))
PER_THREAD_TWIN(cuStreamWaitValue32_v2, (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags),
                (stream, cell, value, flags))
