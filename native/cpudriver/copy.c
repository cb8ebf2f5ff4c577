/* Copies and memsets. Host and device share one address space, so a copy in any direction is a memmove of each row. */
#include <string.h>

#include "engine.h"
#include "pointer.h"
#include "recording.h"
#include "stream.h"

/* One end of a copy. */
struct rows {
  CUdeviceptr start;
  size_t row_pitch; /* the bytes from one row to the next */
  size_t layer_pitch;
};

/* Linear memory is one row of one layer. */
struct box {
  size_t row_bytes;
  size_t rows;
  size_t layers;
};

static void *row_at(struct rows memory, struct box box, size_t index) {
  return host_pointer(memory.start + index / box.rows * memory.layer_pitch + index % box.rows * memory.row_pitch);
}

/* Both kernels have a thread for each row. */

KERNEL(copy, struct rows to; struct rows from; struct box box;) {
  memmove(row_at(a.to, a.box, i), row_at(a.from, a.box, i), a.box.row_bytes);
}

KERNEL(fill, struct rows to; struct box box; unsigned value; size_t value_bytes;) {
  char *row = row_at(a.to, a.box, i);
  if (a.value_bytes == 1) {
    memset(row, (int)a.value, a.box.row_bytes);
    return;
  }

  for (size_t offset = 0; offset < a.box.row_bytes; offset += a.value_bytes) {
    memcpy(row + offset, &a.value, a.value_bytes);
  }
}

/* The kinds of work differ only in their name in a trace, and in the engine that they occupy. */
struct kind {
  struct host_kernel kernel;
  enum engine engine;
  enum activity_kind activity;
};

#define COPY_KERNEL(trace_name) {.name = trace_name, .run = copy_run, .args_size = sizeof(struct copy_args)}

static const struct kind host_to_device = {COPY_KERNEL("Memcpy HtoD"), ENGINE_COPY_TO_DEVICE, ACTIVITY_COPY};
static const struct kind device_to_host = {COPY_KERNEL("Memcpy DtoH"), ENGINE_COPY_TO_HOST, ACTIVITY_COPY};
static const struct kind device_to_device = {COPY_KERNEL("Memcpy DtoD"), ENGINE_COMPUTE, ACTIVITY_COPY};
static const struct kind any_direction = {COPY_KERNEL("Memcpy"), ENGINE_COMPUTE, ACTIVITY_COPY};
static const struct kind device_fill = {
    {.name = "Memset", .run = fill_run, .args_size = sizeof(struct fill_args)}, ENGINE_COMPUTE, ACTIVITY_FILL};

/* What one call asks for. */
struct request {
  CUresult error; /* if set, nothing else is */
  const struct kind *kind;
  struct box box;

  union {
    struct copy_args copy;
    struct fill_args fill;
  } args;
};

/* ---- Describing ---- */

/* Finding out where two addresses are is slow, and matters only to the engines of a shared device. */
static const struct kind *direction_between(CUdeviceptr to, CUdeviceptr from) {
  if (!sharing_is_on()) {
    return &any_direction;
  }

  bool to_device = pointer_is_on_device(to);
  if (pointer_is_on_device(from)) {
    return to_device ? &device_to_device : &device_to_host;
  }
  return to_device ? &host_to_device : &any_direction;
}

static struct request linear_copy(const struct kind *direction, CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  struct box box = {bytes, 1, 1};
  return (struct request){.kind = direction, .box = box, .args.copy = {{.start = to}, {.start = from}, box}};
}

static struct request box_copy(const CUDA_MEMCPY3D *copy) {
  if (!copy) {
    return (struct request){.error = CUDA_ERROR_INVALID_VALUE};
  }
  if (copy->srcMemoryType == CU_MEMORYTYPE_ARRAY || copy->dstMemoryType == CU_MEMORYTYPE_ARRAY) {
    return (struct request){.error = CUDA_ERROR_NOT_SUPPORTED};
  }

  struct rows to = {copy->dstDevice, copy->dstPitch, copy->dstPitch * copy->dstHeight};
  struct rows from = {copy->srcDevice, copy->srcPitch, copy->srcPitch * copy->srcHeight};
  if (copy->dstMemoryType == CU_MEMORYTYPE_HOST) {
    to.start = device_pointer(copy->dstHost);
  }
  if (copy->srcMemoryType == CU_MEMORYTYPE_HOST) {
    from.start = device_pointer(copy->srcHost);
  }
  to.start += copy->dstZ * to.layer_pitch + copy->dstY * to.row_pitch + copy->dstXInBytes;
  from.start += copy->srcZ * from.layer_pitch + copy->srcY * from.row_pitch + copy->srcXInBytes;

  struct box box = {copy->WidthInBytes, copy->Height, copy->Depth};
  return (struct request){.kind = direction_between(to.start, from.start), .box = box, .args.copy = {to, from, box}};
}

static struct request flat_copy(const CUDA_MEMCPY2D *copy) {
  if (!copy) {
    return box_copy(NULL);
  }

  return box_copy(&(CUDA_MEMCPY3D){
      .srcXInBytes = copy->srcXInBytes,
      .srcY = copy->srcY,
      .srcMemoryType = copy->srcMemoryType,
      .srcHost = copy->srcHost,
      .srcDevice = copy->srcDevice,
      .srcPitch = copy->srcPitch,
      .dstXInBytes = copy->dstXInBytes,
      .dstY = copy->dstY,
      .dstMemoryType = copy->dstMemoryType,
      .dstHost = copy->dstHost,
      .dstDevice = copy->dstDevice,
      .dstPitch = copy->dstPitch,
      .WidthInBytes = copy->WidthInBytes,
      .Height = copy->Height,
      .Depth = 1,
  });
}

/* The peer form has its two contexts where the plain form has reserved fields. */
static struct request peer_box_copy(const CUDA_MEMCPY3D_PEER *copy) {
  CUDA_MEMCPY3D plain;
  return box_copy(copy ? memcpy(&plain, copy, sizeof plain) : NULL);
}

static struct request fill(CUdeviceptr to, size_t pitch, unsigned value, size_t value_bytes, size_t width,
                           size_t rows) {
  struct box box = {width * value_bytes, rows, 1};
  struct fill_args args = {.to = {to, pitch, 0}, .box = box, .value = value, .value_bytes = value_bytes};
  return (struct request){.kind = &device_fill, .box = box, .args.fill = args};
}

/* ---- Running ---- */

static uint64_t bytes_in(struct box box) {
  return box.row_bytes * box.rows * box.layers;
}

/* With no bytes there is no thread, because the pointers may then be null. */
static struct work work_of(const struct request *request) {
  uint64_t bytes = bytes_in(request->box);
  return (struct work){
      .kernel = &request->kind->kernel,
      .args = &request->args,
      .threads = bytes ? (long)(request->box.rows * request->box.layers) : 0,
      .engine = request->kind->engine,
      .link_bytes = request->kind->engine == ENGINE_COMPUTE ? 0 : bytes,
  };
}

/* Waits for a default stream, and then runs the work on the calling thread. */
static CUresult run_blocking(CUstream default_stream, struct request request) {
  TRY(request.error);
  TRY(cuStreamSynchronize(default_stream));

  struct work work = work_of(&request);
  engine_run(context_of_thread->device, &work);
  engine_release();
  return CUDA_SUCCESS;
}

static CUresult run_on_stream(const char *call, CUstream stream, struct request request) {
  TRY(request.error);
  TRY(stream_resolve(&stream));

  struct work work = work_of(&request);
  return recording_submit(call, request.kind->activity, bytes_in(request.box), stream, &work);
}

/* ---- The exported forms ---- */

/* Defines a blocking function and its _ptds twin, from a parameter list and the request that the parameters make. */
#define DEFINE_BLOCKING(symbol, parameters, request)    \
  CUresult symbol parameters {                          \
    return run_blocking(CU_STREAM_LEGACY, request);     \
  }                                                     \
  CUresult symbol##_ptds parameters {                   \
    return run_blocking(CU_STREAM_PER_THREAD, request); \
  }

/* Also defines the form that takes a stream after the same parameters, and its _ptsz twin. */
#define DEFINE_BOTH(blocking, on_stream, parameters, request)                          \
  DEFINE_BLOCKING(blocking, parameters, request)                                       \
  CUresult on_stream CUDA_WITH_STREAM(parameters) {                                    \
    return run_on_stream(#on_stream, stream, request);                                 \
  }                                                                                    \
  CUresult on_stream##_ptsz CUDA_WITH_STREAM(parameters) {                             \
    return run_on_stream(#on_stream, stream ? stream : CU_STREAM_PER_THREAD, request); \
  }

#define DEFINE_MEMSETS(bits, type)                                                      \
  DEFINE_BOTH(cuMemsetD##bits##_v2, cuMemsetD##bits##Async, (CUDA_MEMSET_1D(type)),     \
              fill(to, 0, value, sizeof value, count, 1))                               \
  DEFINE_BOTH(cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async, (CUDA_MEMSET_2D(type)), \
              fill(to, pitch, value, sizeof value, width, height))

DEFINE_BOTH(cuMemcpy, cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t bytes),
            linear_copy(direction_between(to, from), to, from, bytes))
DEFINE_BOTH(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t bytes),
            linear_copy(&host_to_device, to, device_pointer(from), bytes))
DEFINE_BOTH(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t bytes),
            linear_copy(&device_to_host, device_pointer(to), from, bytes))
DEFINE_BOTH(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t bytes),
            linear_copy(&device_to_device, to, from, bytes))
DEFINE_BOTH(cuMemcpyPeer, cuMemcpyPeerAsync, (CUDA_PEER_COPY), linear_copy(&device_to_device, to, from, bytes))

DEFINE_BOTH(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, (const CUDA_MEMCPY2D *copy), flat_copy(copy))
DEFINE_BLOCKING(cuMemcpy2DUnaligned_v2, (const CUDA_MEMCPY2D *copy), flat_copy(copy))
DEFINE_BOTH(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, (const CUDA_MEMCPY3D *copy), box_copy(copy))
DEFINE_BOTH(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, (const CUDA_MEMCPY3D_PEER *copy), peer_box_copy(copy))

DEFINE_MEMSETS(8, unsigned char)
DEFINE_MEMSETS(16, unsigned short)
DEFINE_MEMSETS(32, unsigned)
