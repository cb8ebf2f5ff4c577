/* The virtual-memory API. Physical memory is a memfd, which lives until it is both released and unmapped. */
#include <sys/mman.h>

#include "driver.h"

enum {
  GRANULARITY = 2 << 20
};

struct physical {
  int fd, references, mappings;
  CUdevice device;
  uint64_t taken; /* of the device's capacity */
};

static struct mapping {
  CUdeviceptr pointer;
  size_t bytes;
  struct physical *physical;
  struct mapping *next;
} *mappings;

/* Needs driver_lock. */
static void free_if_unused(struct physical *physical) {
  if (physical->references || physical->mappings) {
    return;
  }
  return_capacity(physical->device, physical->taken);
  close(physical->fd);
  free(physical);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
  bool on_device = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  struct physical made = {-1, 1, 0, on_device ? properties->location.id : 0, on_device ? bytes : 0};
  TRY(check_device(made.device));
  if (!bytes || bytes % GRANULARITY) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  struct physical *physical = malloc(sizeof *physical);
  made.fd = memfd_create("gorun-device-memory", MFD_CLOEXEC);
  pthread_mutex_lock(&driver_lock);
  bool ready = physical && made.fd >= 0 && !ftruncate(made.fd, (off_t)bytes) && !take_capacity(made.device, made.taken);
  pthread_mutex_unlock(&driver_lock);
  if (!ready) {
    if (made.fd >= 0) {
      close(made.fd);
    }
    free(physical);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *physical = made;
  *handle = (uintptr_t)physical;
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  struct physical *physical = (struct physical *)(uintptr_t)handle;
  if (!physical) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  pthread_mutex_lock(&driver_lock);
  physical->references--;
  free_if_unused(physical);
  pthread_mutex_unlock(&driver_lock);
  return CUDA_SUCCESS;
}

static void *reserve(void *at, size_t bytes, int flags) {
  return mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
}

CUresult cuMemAddressReserve(CUdeviceptr *pointer, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  void *memory = reserve(NULL, bytes, 0);
  *pointer = (uintptr_t)memory;
  return memory == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr pointer, size_t bytes) {
  return munmap((void *)(uintptr_t)pointer, bytes) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  struct physical *physical = (struct physical *)(uintptr_t)handle;
  if (!physical || offset) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  struct mapping *mapping = malloc(sizeof *mapping);
  if (!mapping ||
      mmap((void *)(uintptr_t)pointer, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, physical->fd, 0) == MAP_FAILED) {
    free(mapping);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  pthread_mutex_lock(&driver_lock);
  *mapping = (struct mapping){pointer, bytes, physical, mappings};
  mappings = mapping;
  physical->mappings++;
  pthread_mutex_unlock(&driver_lock);
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *access, size_t count) {
  return mprotect((void *)(uintptr_t)pointer, bytes, PROT_READ | PROT_WRITE) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr pointer, size_t bytes) {
  CUresult result = CUDA_ERROR_INVALID_VALUE;
  pthread_mutex_lock(&driver_lock);
  for (struct mapping **link = &mappings, *mapping; (mapping = *link);) {
    if (mapping->pointer < pointer || mapping->pointer + mapping->bytes > pointer + bytes) {
      link = &mapping->next;
      continue;
    }
    reserve((void *)(uintptr_t)mapping->pointer, mapping->bytes, MAP_FIXED);
    mapping->physical->mappings--;
    free_if_unused(mapping->physical);
    *link = mapping->next;
    free(mapping);
    result = CUDA_SUCCESS;
  }
  pthread_mutex_unlock(&driver_lock);
  return result;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
  pthread_mutex_lock(&driver_lock);
  struct mapping *mapping = mappings;
  while (mapping && (uintptr_t)address - mapping->pointer >= mapping->bytes) {
    mapping = mapping->next;
  }
  if (mapping) {
    mapping->physical->references++;
    *handle = (uintptr_t)mapping->physical;
  }
  pthread_mutex_unlock(&driver_lock);
  return mapping ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
