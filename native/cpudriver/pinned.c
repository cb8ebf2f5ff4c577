#include "pinned.h"

#include <stdlib.h>

#include "context.h"
#include "lock.h"

enum {
  HOST_PAGE_BYTES = 4096
};

enum pinned_kind {
  PINNED_ALLOCATED,  /* by the driver, which frees it */
  PINNED_REGISTERED, /* the program's own */
};

static struct handle_map ranges; /* by address, under the driver lock */

bool pinned_find(CUdeviceptr address, struct region *region) {
  return region_find_in(&ranges, address, REGION_PINNED, region);
}

/* Needs the driver lock. */
static bool overlaps_a_range(CUdeviceptr start, size_t bytes) {
  for (struct handle_entry *entry = handle_map_next(&ranges, NULL); entry; entry = handle_map_next(&ranges, entry)) {
    if (start < entry->key + entry->bytes && entry->key < start + bytes) {
      return true;
    }
  }
  return false;
}

static CUresult remember(void *memory, size_t bytes, enum pinned_kind kind) {
  CUcontext context = context_of_thread;
  struct handle_entry entry = {
      .key = device_pointer(memory),
      .bytes = bytes,
      .owner = context,
      .device = (int16_t)(context ? context->device : 0),
      .kind = (int16_t)kind,
  };
  CUresult result = CUDA_SUCCESS;

  driver_lock();
  if (kind == PINNED_REGISTERED && overlaps_a_range(entry.key, bytes)) {
    result = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  } else if (!handle_map_put(&ranges, entry)) {
    result = CUDA_ERROR_OUT_OF_MEMORY;
  }
  driver_unlock();
  return result;
}

/* Returns false if no range of this kind starts there. */
static bool forget(void *memory, enum pinned_kind kind) {
  cuCtxSynchronize(); /* queued copies may still use the memory */

  driver_lock();
  const struct handle_entry *entry = memory ? handle_map_find(&ranges, device_pointer(memory)) : NULL;
  bool found = entry && entry->kind == (int16_t)kind;
  if (found) {
    struct handle_entry taken;
    handle_map_take(&ranges, device_pointer(memory), &taken);
  }
  driver_unlock();
  return found;
}

static void release(const struct handle_entry *entry) {
  if (entry->kind == PINNED_ALLOCATED) {
    free(host_pointer(entry->key));
  }
}

void pinned_release_all(CUcontext context) {
  handle_map_take_owned(&ranges, context, release);
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
  if (!memory || !bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (posix_memalign(memory, HOST_PAGE_BYTES, bytes) != 0) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  CUresult result = remember(*memory, bytes, PINNED_ALLOCATED);
  if (result != CUDA_SUCCESS) {
    free(*memory);
  }
  return result;
}

CUresult cuMemFreeHost(void *memory) {
  if (memory && !forget(memory, PINNED_ALLOCATED)) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  free(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags) {
  if (!memory || !bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return remember(memory, bytes, PINNED_REGISTERED);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *pointer, void *memory, unsigned flags) {
  struct region region;
  driver_lock();
  bool is_pinned = pinned_find(device_pointer(memory), &region);
  driver_unlock();

  if (!pointer || flags != 0 || !is_pinned) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *pointer = device_pointer(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *memory) {
  return forget(memory, PINNED_REGISTERED) ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}
