#include "allocation.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../handlemap/handlemap.h"
#include "capacity.h"
#include "context.h"
#include "lock.h"

enum allocation_kind {
  ALLOCATION_SMALL,   /* on the heap */
  ALLOCATION_PAGES,   /* in a mapping of its own, so that it can be exported */
  ALLOCATION_MANAGED, /* on the heap, and not counted against the device's capacity */
};

/* By device pointer, under the driver lock. An entry's `owner` is its context. Once it is exported,
 * `references` is its file's descriptor plus one. */
static struct handle_map allocations;

/* Returns the descriptor of an exported allocation's file, or -1. */
static int exported_fd(const struct handle_entry *entry) {
  return entry->references - 1;
}

/* Returns what an allocation takes of the device's capacity. */
static uint64_t counted_bytes(enum allocation_kind kind, uint64_t bytes) {
  return kind == ALLOCATION_MANAGED ? 0 : bytes;
}

static void *allocate_host_memory(enum allocation_kind kind, size_t bytes) {
  if (kind != ALLOCATION_PAGES) {
    return aligned_alloc(CAPACITY_ALIGNMENT_BYTES, bytes);
  }

  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? NULL : memory;
}

/* Gives back all that an entry owns. Needs the driver lock. */
static void release(const struct handle_entry *entry) {
  if (entry->kind == ALLOCATION_PAGES) {
    munmap(host_pointer(entry->key), entry->bytes);
  } else {
    free(host_pointer(entry->key));
  }

  if (exported_fd(entry) >= 0) {
    close(exported_fd(entry));
  }
  capacity_return(entry->device, counted_bytes(entry->kind, entry->bytes));
}

static CUresult create_locked(CUdeviceptr *pointer, size_t bytes, enum allocation_kind kind, CUcontext context) {
  TRY(capacity_take(context->device, counted_bytes(kind, bytes)));

  void *memory = allocate_host_memory(kind, bytes);
  if (!memory) {
    capacity_return(context->device, counted_bytes(kind, bytes));
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  struct handle_entry entry = {
      .key = device_pointer(memory),
      .bytes = bytes,
      .owner = context,
      .device = (int16_t)context->device,
      .kind = (int16_t)kind,
  };
  if (!handle_map_put(&allocations, entry)) {
    release(&entry);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  *pointer = entry.key;
  return CUDA_SUCCESS;
}

static CUresult create(CUdeviceptr *pointer, size_t bytes, bool managed) {
  CUcontext context;
  TRY(context_current(&context));
  if (!pointer || !bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (bytes > CAPACITY_LARGEST_REQUEST) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  /* As on a GPU, an allocation of more than half a page takes whole pages. */
  bool large = bytes > CAPACITY_PAGE_BYTES / 2;
  bytes = round_up(bytes, large ? CAPACITY_PAGE_BYTES : CAPACITY_ALIGNMENT_BYTES);

  enum allocation_kind kind = large ? ALLOCATION_PAGES : ALLOCATION_SMALL;
  if (managed) {
    kind = ALLOCATION_MANAGED;
  }

  driver_lock();
  CUresult result = create_locked(pointer, bytes, kind, context);
  driver_unlock();
  return result;
}

CUresult allocation_create(CUdeviceptr *pointer, size_t bytes) {
  return create(pointer, bytes, false);
}

CUresult allocation_create_managed(CUdeviceptr *pointer, size_t bytes) {
  return create(pointer, bytes, true);
}

bool allocation_free(CUdeviceptr pointer) {
  struct handle_entry entry;

  driver_lock();
  bool found = handle_map_take(&allocations, pointer, &entry);
  if (found) {
    release(&entry);
  }
  driver_unlock();
  return found;
}

void allocation_free_all(CUcontext context) {
  handle_map_take_owned(&allocations, context, release);
}

bool allocation_find(CUdeviceptr address, struct region *region) {
  if (!region_find_in(&allocations, address, REGION_DEVICE, region)) {
    return false;
  }

  if (handle_map_find(&allocations, region->start)->kind == ALLOCATION_MANAGED) {
    region->kind = REGION_MANAGED;
  }
  return true;
}

static bool write_all(int fd, const char *data, size_t bytes) {
  while (bytes > 0) {
    ssize_t written = write(fd, data, bytes);
    if (written <= 0) {
      return false;
    }
    data += written;
    bytes -= (size_t)written;
  }
  return true;
}

/* Copies the pages into a new file, and maps the file at the same address. Returns its descriptor, or -1. */
static int move_into_file(void *memory, size_t bytes) {
  int fd = memfd_create("gorun-device-memory", MFD_CLOEXEC);
  if (fd < 0) {
    return -1;
  }

  bool moved = write_all(fd, memory, bytes) &&
               mmap(memory, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
  if (!moved) {
    close(fd);
    return -1;
  }
  return fd;
}

static CUresult export_locked(CUdeviceptr pointer, int *fd, uint64_t *bytes) {
  struct handle_entry *entry = handle_map_find(&allocations, pointer);
  if (!entry) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (entry->kind != ALLOCATION_PAGES) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }

  if (exported_fd(entry) < 0) {
    entry->references = move_into_file(host_pointer(pointer), entry->bytes) + 1;
  }

  *fd = exported_fd(entry);
  *bytes = entry->bytes;
  return *fd >= 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult allocation_export(CUdeviceptr pointer, int *fd, uint64_t *bytes) {
  driver_lock();
  CUresult result = export_locked(pointer, fd, bytes);
  driver_unlock();
  return result;
}
