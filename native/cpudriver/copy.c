/* Copies and memsets. Host and device share one address space, so a copy in any direction is a memmove. */
#include <string.h>

#include "engine.h"
#include "pointer.h"
#include "recording.h"
#include "stream.h"

KERNEL(copy, void *to; const void *from; size_t bytes;) {
  memmove(a.to, a.from, a.bytes);
}

KERNEL(fill, void *to; int value; size_t bytes;) {
  memset(a.to, a.value, a.bytes);
}

/* The directions differ only in their name in a trace, and in the engine that they occupy. */
struct direction {
  struct host_kernel kernel;
  enum engine engine;
};

#define COPY_KERNEL(trace_name) {.name = trace_name, .run = copy_run, .args_size = sizeof(struct copy_args)}

static const struct direction host_to_device = {COPY_KERNEL("Memcpy HtoD"), ENGINE_COPY_TO_DEVICE};
static const struct direction device_to_host = {COPY_KERNEL("Memcpy DtoH"), ENGINE_COPY_TO_HOST};
static const struct direction device_to_device = {COPY_KERNEL("Memcpy DtoD"), ENGINE_COMPUTE};
static const struct direction any_direction = {COPY_KERNEL("Memcpy"), ENGINE_COMPUTE};

static const struct host_kernel fill_kernel = {
    .name = "Memset", .run = fill_run, .args_size = sizeof(struct fill_args)};

/* Finding out where two addresses are is slow, and matters only to the engines of a shared device. */
static const struct direction *direction_between(CUdeviceptr to, CUdeviceptr from) {
  if (!sharing_is_on()) {
    return &any_direction;
  }

  bool to_device = pointer_is_on_device(to);
  if (pointer_is_on_device(from)) {
    return to_device ? &device_to_device : &device_to_host;
  }
  return to_device ? &host_to_device : &any_direction;
}

/* One thread does it all. With no bytes there is no thread, because the pointers may then be null. */
static long threads_for(size_t bytes) {
  return bytes > 0 ? 1 : 0;
}

static struct work copy_work(const struct direction *direction, const struct copy_args *args) {
  return (struct work){
      .kernel = &direction->kernel,
      .args = args,
      .threads = threads_for(args->bytes),
      .engine = direction->engine,
      .link_bytes = direction->engine == ENGINE_COMPUTE ? 0 : args->bytes,
  };
}

static struct work fill_work(const struct fill_args *args) {
  return (struct work){
      .kernel = &fill_kernel,
      .args = args,
      .threads = threads_for(args->bytes),
      .engine = ENGINE_COMPUTE,
  };
}

/* Waits for the null stream, and then runs the work on the calling thread. */
static CUresult run_synchronously(const struct work *work) {
  TRY(cuStreamSynchronize(CU_STREAM_LEGACY));
  engine_run(context_of_thread->device, work);
  engine_release();
  return CUDA_SUCCESS;
}

static CUresult copy_now(const struct direction *direction, void *to, const void *from, size_t bytes) {
  struct copy_args args = {.to = to, .from = from, .bytes = bytes};
  struct work work = copy_work(direction, &args);
  return run_synchronously(&work);
}

static CUresult copy_on_stream(const char *call, const struct direction *direction, void *to, const void *from,
                               size_t bytes, CUstream stream) {
  TRY(stream_resolve(&stream));

  struct copy_args args = {.to = to, .from = from, .bytes = bytes};
  struct work work = copy_work(direction, &args);
  return recording_submit(call, ACTIVITY_COPY, bytes, stream, &work);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
  return copy_now(&host_to_device, host_pointer(to), from, bytes);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
  return copy_now(&device_to_host, to, host_pointer(from), bytes);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy_now(&device_to_device, host_pointer(to), host_pointer(from), bytes);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return copy_on_stream(__func__, &host_to_device, host_pointer(to), from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy_on_stream(__func__, &device_to_host, to, host_pointer(from), bytes, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy_on_stream(__func__, &device_to_device, host_pointer(to), host_pointer(from), bytes, stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy_on_stream(__func__, direction_between(to, from), host_pointer(to), host_pointer(from), bytes, stream);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes) {
  struct fill_args args = {.to = host_pointer(to), .value = value, .bytes = bytes};
  struct work work = fill_work(&args);
  return run_synchronously(&work);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  TRY(stream_resolve(&stream));

  struct fill_args args = {.to = host_pointer(to), .value = value, .bytes = bytes};
  struct work work = fill_work(&args);
  return recording_submit(__func__, ACTIVITY_FILL, bytes, stream, &work);
}

PER_THREAD_TWIN(cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t bytes, CUstream stream),
                (to, from, bytes, stream))
PER_THREAD_TWIN(cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t bytes, CUstream stream),
                (to, from, bytes, stream))
PER_THREAD_TWIN(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
                (to, from, bytes, stream))
PER_THREAD_TWIN(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
                (to, from, bytes, stream))
PER_THREAD_TWIN(cuMemsetD8Async, (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream),
                (to, value, bytes, stream))
