/* Memory shared between processes, and the stream-ordered signals that they meet by. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "../handlemap/handlemap.h"
#include "driver.h"

/* A handle names the exporter's descriptor, which any process of its user can open through /proc. */
struct exported {
  int pid, fd;
  uint64_t bytes;
};

static struct handle_map imports;

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr pointer) {
  struct exported exported = {.pid = getpid()};
  TRY(share_memory(pointer, &exported.fd, &exported.bytes));
  *handle = (CUipcMemHandle){{0}};
  memcpy(handle, &exported, sizeof exported);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *pointer, CUipcMemHandle handle, unsigned flags) {
  struct exported exported;
  char path[64];
  memcpy(&exported, &handle, sizeof exported);
  if (exported.pid == getpid()) {
    return CUDA_ERROR_INVALID_CONTEXT; /* as on a GPU */
  }
  snprintf(path, sizeof path, "/proc/%d/fd/%d", exported.pid, exported.fd);
  int fd = open(path, O_RDWR | O_CLOEXEC);
  if (fd < 0) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  void *memory = mmap(NULL, exported.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  if (memory == MAP_FAILED) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  pthread_mutex_lock(&driver_lock);
  bool kept =
      handle_map_put(&imports, (struct handle_entry){.key = *pointer = (uintptr_t)memory, .bytes = exported.bytes});
  pthread_mutex_unlock(&driver_lock);
  if (!kept) {
    munmap(memory, exported.bytes);
  }
  return kept ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr pointer) {
  TRY(cuCtxSynchronize()); /* queued work may still use it */
  struct handle_entry entry;
  pthread_mutex_lock(&driver_lock);
  bool known = handle_map_take(&imports, pointer, &entry);
  pthread_mutex_unlock(&driver_lock);
  return known && !munmap((void *)(uintptr_t)pointer, entry.bytes) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

KERNEL(write_value, atomic_uint *cell; uint32_t value;) {
  *a.cell = a.value;
}

KERNEL(wait_value, atomic_uint *cell; uint32_t value;) {
  enum {
    YIELDS = 100
  };

  for (int tries = 0; (int32_t)(*a.cell - a.value) < 0; tries += tries < YIELDS) { /* the count may wrap */
    if (tries < YIELDS) {
      sched_yield();
    } else {
      nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
  }
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags) {
  static const struct host_kernel kernel = HOST_KERNEL(write_value);
  return submit(stream, &kernel, 1, &(struct write_value_args){(atomic_uint *)(uintptr_t)cell, value});
}
PER_THREAD_TWIN(cuStreamWriteValue32_v2, (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags),
                (stream, cell, value, flags))

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags) {
  static const struct host_kernel kernel = BACKGROUND_KERNEL(wait_value);
  if (flags != CU_STREAM_WAIT_VALUE_GEQ) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return submit(stream, &kernel, 1, &(struct wait_value_args){(atomic_uint *)(uintptr_t)cell, value});
}
PER_THREAD_TWIN(cuStreamWaitValue32_v2, (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags),
                (stream, cell, value, flags))
