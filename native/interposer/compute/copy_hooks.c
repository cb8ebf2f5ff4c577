/* Copies and memsets. A copy between the host and the device takes turns on its direction of the link. Everything else
 * runs inside the device, and is scheduled with kernels. */
#include "admission.h"

/* A small copy over the link is not scheduled. */
#define IS_LARGE(bytes) ((bytes) >= WORK_MIN_LINK_BYTES)

#define COPY_IN(bytes) IS_LARGE(bytes), work_of_transfer(RESOURCE_COPY_IN, bytes)
#define COPY_OUT(bytes) IS_LARGE(bytes), work_of_transfer(RESOURCE_COPY_OUT, bytes)
#define IN_DEVICE(bytes) true, work_of_transfer(RESOURCE_COMPUTE, bytes)
#define COPY_ANYWHERE(to, from, bytes) IS_LARGE(bytes), work_of_transfer(resource_between(to, from), bytes)

/* The four macros above each give two arguments of DEFINE_SCHEDULED: its condition and its work. */

/* Defines the wrapper of a function that takes no stream. */
#define DEFINE_SCHEDULED_BLOCKING(symbol, ...) DEFINE_SCHEDULED(symbol, CU_STREAM_LEGACY, NO_STREAM, __VA_ARGS__)

/* Memory that the driver does not know is pageable host memory. */
static bool is_on_device(CUdeviceptr pointer) {
  unsigned type = 0;
  CUresult result = REAL(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, pointer);
  return result == CUDA_SUCCESS && type != CU_MEMORYTYPE_HOST;
}

static enum resource resource_between(CUdeviceptr to, CUdeviceptr from) {
  if (!is_on_device(from)) {
    return RESOURCE_COPY_IN;
  }
  return is_on_device(to) ? RESOURCE_COMPUTE : RESOURCE_COPY_OUT;
}

// clang-format off
DEFINE_SCHEDULED_TWINS(cuMemcpyHtoDAsync_v2, stream, COPY_IN(bytes),
                       (CUdeviceptr to, const void *from, size_t bytes, CUstream stream),
                       to, from, bytes, stream)

DEFINE_SCHEDULED_TWINS(cuMemcpyDtoHAsync_v2, stream, COPY_OUT(bytes),
                       (void *to, CUdeviceptr from, size_t bytes, CUstream stream),
                       to, from, bytes, stream)

DEFINE_SCHEDULED_TWINS(cuMemcpyDtoDAsync_v2, stream, IN_DEVICE(bytes),
                       (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
                       to, from, bytes, stream)

DEFINE_SCHEDULED_TWINS(cuMemcpyAsync, stream, COPY_ANYWHERE(to, from, bytes),
                       (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
                       to, from, bytes, stream)

DEFINE_SCHEDULED_TWINS(cuMemsetD8Async, stream, IN_DEVICE(bytes),
                       (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream),
                       to, value, bytes, stream)

DEFINE_SCHEDULED_BLOCKING(cuMemcpyHtoD_v2, COPY_IN(bytes),
                          (CUdeviceptr to, const void *from, size_t bytes),
                          to, from, bytes)

DEFINE_SCHEDULED_BLOCKING(cuMemcpyDtoH_v2, COPY_OUT(bytes),
                          (void *to, CUdeviceptr from, size_t bytes),
                          to, from, bytes)

DEFINE_SCHEDULED_BLOCKING(cuMemcpyDtoD_v2, IN_DEVICE(bytes),
                          (CUdeviceptr to, CUdeviceptr from, size_t bytes),
                          to, from, bytes)

DEFINE_SCHEDULED_BLOCKING(cuMemsetD8_v2, IN_DEVICE(bytes),
                          (CUdeviceptr to, unsigned char value, size_t bytes),
                          to, value, bytes)
// clang-format on
