#include "virtual_memory.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capacity.h"
#include "context.h"
#include "device.h"
#include "lock.h"

/* What a CUmemGenericAllocationHandle points to. The driver lock guards the counts. */
struct physical_memory {
  int fd;
  int handle_count;
  int mapping_count;
  CUmemAllocationProp properties;
  uint64_t bytes;
  uint64_t counted_bytes; /* what it takes of the device's capacity: none, if it is the host's or was imported */
};

struct mapping {
  CUdeviceptr start;
  size_t bytes;
  struct physical_memory *physical;
  struct mapping *next;
};

/* The driver lock guards these. */
static struct mapping *mappings;
static struct handle_map reservations; /* by address */

static struct physical_memory *physical_of(CUmemGenericAllocationHandle handle) {
  return (struct physical_memory *)(uintptr_t)handle;
}

static bool is_on_device(const CUmemAllocationProp *properties) {
  return properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
}

static CUdevice device_of(const CUmemAllocationProp *properties) {
  return is_on_device(properties) ? properties->location.id : 0;
}

/* Returns memory that has one handle and is not counted, or null if the host cannot supply it. It takes over the
 * descriptor, which may be -1 for a file that could not be made. */
static struct physical_memory *new_physical(int fd, size_t bytes, const CUmemAllocationProp *properties) {
  if (fd < 0) {
    return NULL;
  }

  struct physical_memory *physical = malloc(sizeof *physical);
  if (!physical || ftruncate(fd, (off_t)bytes) != 0) {
    free(physical);
    close(fd);
    return NULL;
  }

  *physical = (struct physical_memory){.fd = fd, .handle_count = 1, .properties = *properties, .bytes = bytes};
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

  capacity_return(device_of(&physical->properties), physical->counted_bytes);
  free_physical(physical);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
  CUdevice device = device_of(properties);
  TRY(device_check(device));
  if (!bytes || bytes % CAPACITY_PAGE_BYTES) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  struct physical_memory *physical = new_physical(memfd_create("gorun-device-memory", MFD_CLOEXEC), bytes, properties);
  if (!physical) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  physical->counted_bytes = is_on_device(properties) ? bytes : 0;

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

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option) {
  if (!bytes || !properties) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  *bytes = CAPACITY_PAGE_BYTES;
  return device_check(device_of(properties));
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties, CUmemGenericAllocationHandle handle) {
  if (!properties || !handle) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  *properties = physical_of(handle)->properties;
  return CUDA_SUCCESS;
}

/* As on a GPU, the memory must have been created for export. */
CUresult cuMemExportToShareableHandle(void *shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }

  const struct physical_memory *physical = physical_of(handle);
  if (!shareable || !physical || !(physical->properties.requestedHandleTypes & type)) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  int *fd = shareable;
  *fd = fcntl(physical->fd, F_DUPFD_CLOEXEC, 0);
  return *fd >= 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

/* A descriptor does not say which device its memory is on, so it is taken to be the current one. */
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shareable,
                                        CUmemAllocationHandleType type) {
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }

  int fd = (int)(intptr_t)shareable;
  struct stat status;
  if (!handle || fstat(fd, &status) != 0 || !status.st_size) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  CUmemAllocationProp properties = {
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = type,
      .location = {CU_MEM_LOCATION_TYPE_DEVICE, context_of_thread ? context_of_thread->device : 0},
  };
  *handle = (uintptr_t)new_physical(fcntl(fd, F_DUPFD_CLOEXEC, 0), (size_t)status.st_size, &properties);
  return *handle ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Maps addresses that have no memory behind them, so that any access faults. */
static void *reserve_addresses(void *start, size_t bytes, int extra_flags) {
  return mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | extra_flags, -1, 0);
}

/* Reserves more than is needed, and gives back what lies outside the aligned part. Returns 0 on failure. */
static CUdeviceptr reserve_aligned(size_t bytes, size_t alignment) {
  void *padded = reserve_addresses(NULL, bytes + alignment, 0);
  if (padded == MAP_FAILED) {
    return 0;
  }

  CUdeviceptr start = round_up(device_pointer(padded), alignment);
  size_t bytes_before = start - device_pointer(padded);
  if (bytes_before) {
    munmap(padded, bytes_before);
  }
  munmap(host_pointer(start + bytes), alignment - bytes_before);
  return start;
}

CUresult cuMemAddressReserve(CUdeviceptr *pointer, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  bool is_power_of_two = (alignment & (alignment - 1)) == 0;
  if (!pointer || !bytes || bytes % (size_t)getpagesize() || !is_power_of_two) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (bytes > CAPACITY_LARGEST_REQUEST) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  CUdeviceptr start = reserve_aligned(bytes, alignment > CAPACITY_PAGE_BYTES ? alignment : CAPACITY_PAGE_BYTES);
  if (!start) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  driver_lock();
  bool stored = handle_map_put(&reservations, (struct handle_entry){.key = start, .bytes = bytes});
  driver_unlock();
  if (!stored) {
    munmap(host_pointer(start), bytes);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  *pointer = start;
  return CUDA_SUCCESS;
}

/* Returns a mapping that overlaps the range, or null. Needs the driver lock. */
static struct mapping *find_mapping(CUdeviceptr start, size_t bytes) {
  for (struct mapping *mapping = mappings; mapping; mapping = mapping->next) {
    if (start < mapping->start + mapping->bytes && mapping->start < start + bytes) {
      return mapping;
    }
  }
  return NULL;
}

/* The range must be exactly one reservation, with nothing mapped in it. */
CUresult cuMemAddressFree(CUdeviceptr pointer, size_t bytes) {
  driver_lock();
  const struct handle_entry *reservation = pointer ? handle_map_find(&reservations, pointer) : NULL;
  bool can_free = reservation && reservation->bytes == bytes && !find_mapping(pointer, bytes);
  if (can_free) {
    struct handle_entry taken;
    handle_map_take(&reservations, pointer, &taken);
    munmap(host_pointer(pointer), bytes);
  }
  driver_unlock();

  return can_free ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* A range may span reservations that lie side by side. Needs the driver lock. */
static bool is_reserved(CUdeviceptr start, size_t bytes) {
  for (CUdeviceptr address = start; address < start + bytes;) {
    const struct handle_entry *reservation = region_entry(&reservations, address);
    if (!reservation) {
      return false;
    }
    address = reservation->key + reservation->bytes;
  }
  return true;
}

static CUresult map_locked(CUdeviceptr pointer, size_t bytes, struct physical_memory *physical) {
  if (!is_reserved(pointer, bytes) || find_mapping(pointer, bytes)) {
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

  *mapping = (struct mapping){.start = pointer, .bytes = bytes, .physical = physical, .next = mappings};
  mappings = mapping;
  physical->mapping_count++;
  return CUDA_SUCCESS;
}

/* As on a GPU, the memory cannot be used until cuMemSetAccess allows it. */
CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  struct physical_memory *physical = physical_of(handle);
  bool is_whole_pages = bytes && bytes % CAPACITY_PAGE_BYTES == 0 && pointer % CAPACITY_PAGE_BYTES == 0;
  if (!physical || offset || !is_whole_pages || bytes > physical->bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  driver_lock();
  CUresult result = map_locked(pointer, bytes, physical);
  driver_unlock();
  return result;
}

/* Needs the driver lock. */
static bool is_wholly_mapped(CUdeviceptr start, size_t bytes) {
  for (CUdeviceptr address = start; address < start + bytes;) {
    const struct mapping *mapping = find_mapping(address, 1);
    if (!mapping) {
      return false;
    }
    address = mapping->start + mapping->bytes;
  }
  return true;
}

CUresult cuMemSetAccess(CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *access, size_t count) {
  driver_lock();
  bool is_set = is_wholly_mapped(pointer, bytes) && mprotect(host_pointer(pointer), bytes, PROT_READ | PROT_WRITE) == 0;
  driver_unlock();

  return is_set ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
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

bool virtual_memory_find(CUdeviceptr address, struct region *region) {
  const struct mapping *mapping = find_mapping(address, 1);
  if (!mapping) {
    return false;
  }

  const CUmemAllocationProp *properties = &mapping->physical->properties;
  *region = (struct region){
      .kind = is_on_device(properties) ? REGION_VIRTUAL : REGION_PINNED,
      .start = mapping->start,
      .bytes = mapping->bytes,
      .device = device_of(properties),
  };
  return true;
}

bool virtual_memory_find_reservation(CUdeviceptr address, struct region *region) {
  return region_find_in(&reservations, address, REGION_VIRTUAL, region);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
  driver_lock();
  struct mapping *mapping = find_mapping(device_pointer(address), 1);
  if (mapping) {
    mapping->physical->handle_count++;
    *handle = (uintptr_t)mapping->physical;
  }
  driver_unlock();

  return mapping ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
