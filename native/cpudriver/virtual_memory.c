/* The virtual-memory API. Physical memory is a memfd, which lives until it is both released and unmapped. */
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capacity.h"
#include "device.h"
#include "lock.h"

/* What a CUmemGenericAllocationHandle points to. The driver lock guards the counts. */
struct physical_memory {
  int fd;
  int handle_count;
  int mapping_count;
  CUdevice device;
  uint64_t counted_bytes; /* what it takes of the device's capacity: none, for host memory */
};

struct mapping {
  CUdeviceptr start;
  size_t bytes;
  struct physical_memory *physical;
  struct mapping *next;
};

static struct mapping *mappings; /* under the driver lock */

static struct physical_memory *physical_of(CUmemGenericAllocationHandle handle) {
  return (struct physical_memory *)(uintptr_t)handle;
}

/* Returns memory that has one handle and is not yet counted, or null if the host cannot supply it. */
static struct physical_memory *new_physical(CUdevice device, size_t bytes) {
  int fd = memfd_create("gorun-device-memory", MFD_CLOEXEC);
  if (fd < 0) {
    return NULL;
  }

  struct physical_memory *physical = malloc(sizeof *physical);
  if (!physical || ftruncate(fd, (off_t)bytes) != 0) {
    free(physical);
    close(fd);
    return NULL;
  }

  *physical = (struct physical_memory){.fd = fd, .handle_count = 1, .device = device};
  return physical;
}

static void free_physical(struct physical_memory *physical) {
  close(physical->fd);
  free(physical);
}

/* Needs the driver lock. */
static void free_if_unused(struct physical_memory *physical) {
  if (physical->handle_count || physical->mapping_count) {
    return;
  }

  capacity_return(physical->device, physical->counted_bytes);
  free_physical(physical);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
  bool on_device = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  CUdevice device = on_device ? properties->location.id : 0;
  TRY(device_check(device));
  if (!bytes || bytes % CAPACITY_PAGE_BYTES) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  struct physical_memory *physical = new_physical(device, bytes);
  if (!physical) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  physical->counted_bytes = on_device ? bytes : 0;

  driver_lock();
  CUresult result = capacity_take(device, physical->counted_bytes);
  driver_unlock();
  if (result != CUDA_SUCCESS) {
    free_physical(physical);
    return result;
  }

  *handle = (uintptr_t)physical;
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  struct physical_memory *physical = physical_of(handle);
  if (!physical) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  driver_lock();
  physical->handle_count--;
  free_if_unused(physical);
  driver_unlock();
  return CUDA_SUCCESS;
}

/* Maps addresses that have no memory behind them, so that any access faults. */
static void *reserve_addresses(void *start, size_t bytes, int extra_flags) {
  return mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | extra_flags, -1, 0);
}

CUresult cuMemAddressReserve(CUdeviceptr *pointer, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  void *start = reserve_addresses(NULL, bytes, 0);
  if (start == MAP_FAILED) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  *pointer = device_pointer(start);
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr pointer, size_t bytes) {
  if (munmap(host_pointer(pointer), bytes) != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

/* As on a GPU, the memory cannot be used until cuMemSetAccess allows it. */
CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  struct physical_memory *physical = physical_of(handle);
  if (!physical || offset) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  struct mapping *mapping = malloc(sizeof *mapping);
  if (!mapping) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (mmap(host_pointer(pointer), bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, physical->fd, 0) == MAP_FAILED) {
    free(mapping);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  driver_lock();
  *mapping = (struct mapping){.start = pointer, .bytes = bytes, .physical = physical, .next = mappings};
  mappings = mapping;
  physical->mapping_count++;
  driver_unlock();
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *access, size_t count) {
  if (mprotect(host_pointer(pointer), bytes, PROT_READ | PROT_WRITE) != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

/* Frees a mapping that is no longer in the list. Its addresses stay reserved. Needs the driver lock. */
static void unmap(struct mapping *mapping) {
  reserve_addresses(host_pointer(mapping->start), mapping->bytes, MAP_FIXED);
  mapping->physical->mapping_count--;
  free_if_unused(mapping->physical);
  free(mapping);
}

/* Unmaps every mapping that lies wholly inside the range. Fails if there is none. */
CUresult cuMemUnmap(CUdeviceptr pointer, size_t bytes) {
  CUresult result = CUDA_ERROR_INVALID_VALUE;

  driver_lock();
  struct mapping **link = &mappings;
  while (*link) {
    struct mapping *mapping = *link;
    bool inside = mapping->start >= pointer && mapping->start + mapping->bytes <= pointer + bytes;
    if (!inside) {
      link = &mapping->next;
      continue;
    }

    *link = mapping->next;
    unmap(mapping);
    result = CUDA_SUCCESS;
  }
  driver_unlock();
  return result;
}

/* Returns the mapping that contains an address, or null. Needs the driver lock. */
static struct mapping *find_mapping(CUdeviceptr address) {
  for (struct mapping *mapping = mappings; mapping; mapping = mapping->next) {
    if (address >= mapping->start && address < mapping->start + mapping->bytes) {
      return mapping;
    }
  }
  return NULL;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
  driver_lock();
  struct mapping *mapping = find_mapping(device_pointer(address));
  if (mapping) {
    mapping->physical->handle_count++;
    *handle = (uintptr_t)mapping->physical;
  }
  driver_unlock();

  return mapping ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
