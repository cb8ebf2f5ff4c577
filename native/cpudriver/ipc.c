#include "ipc.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../handlemap/handlemap.h"
#include "allocation.h"
#include "context.h"
#include "lock.h"

/* The content of a CUipcMemHandle. Any process of the exporter's user can open the descriptor through /proc. */
struct exported_file {
  int pid;
  int fd;
  uint64_t bytes;
};

static struct handle_map imports; /* by device pointer, under the driver lock */

bool ipc_find(CUdeviceptr address, struct region *region) {
  return region_find_in(&imports, address, REGION_DEVICE, region);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr pointer) {
  TRY(cuCtxSynchronize()); /* nothing may write to the pages while they move */

  struct exported_file file = {.pid = getpid()};
  TRY(allocation_export(pointer, &file.fd, &file.bytes));

  memset(handle, 0, sizeof *handle);
  memcpy(handle, &file, sizeof file);
  return CUDA_SUCCESS;
}

/* Returns null if the exporter has freed the allocation, or has exited. */
static void *map_exported_file(const struct exported_file *file) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", file->pid, file->fd);

  int fd = open(path, O_RDWR | O_CLOEXEC);
  if (fd < 0) {
    return NULL;
  }

  void *memory = mmap(NULL, file->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  return memory == MAP_FAILED ? NULL : memory;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *pointer, CUipcMemHandle handle, unsigned flags) {
  CUcontext context;
  TRY(context_current(&context));

  struct exported_file file;
  memcpy(&file, &handle, sizeof file);
  if (file.pid == getpid()) {
    return CUDA_ERROR_INVALID_CONTEXT; /* as on a GPU, a process cannot open its own handle */
  }

  void *memory = map_exported_file(&file);
  if (!memory) {
    return CUDA_ERROR_INVALID_HANDLE;
  }

  struct handle_entry entry = {
      .key = device_pointer(memory),
      .bytes = file.bytes,
      .owner = context,
      .device = (int16_t)context->device,
  };
  driver_lock();
  bool stored = handle_map_put(&imports, entry);
  driver_unlock();
  if (!stored) {
    munmap(memory, file.bytes);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  *pointer = device_pointer(memory);
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr pointer) {
  TRY(cuCtxSynchronize()); /* queued work may still use the memory */

  struct handle_entry entry;
  driver_lock();
  bool found = handle_map_take(&imports, pointer, &entry);
  driver_unlock();

  if (!found || munmap(host_pointer(pointer), entry.bytes) != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}
