/* The virtual-memory API. Physical memory from cuMemCreate counts, on the device that was asked for, until it is both
 * released and unmapped. It needs no context. */
#include <stdlib.h>

#include "../../handlemap/handlemap.h"
#include "../core/fork.h"
#include "../core/lock.h"
#include "../swap/swap.h"
#include "cap.h"
#include "policy/sizes.h"

/* No range of addresses is longer. It bounds the time spent on an invalid one. */
#define MAX_RANGE_BYTES (1ULL << 45)

/* Counted physical memory. Mappings point to this and not to a handle, whose value the driver may reuse once it has
 * been released. It is freed with its last reference. */
struct physical_memory {
  const struct gpu *gpu;
  uint64_t bytes;
  int references; /* one for its entry in `handles`, and one for each mapping */
};

/* Never held across a driver call, since releasing and unmapping may wait for the GPU. An entry is therefore removed
 * before the call that frees its handle or address, which the driver may reuse at once. */
static struct lock virtual_lock = LOCK_INITIALIZER(LOCK_VIRTUAL);

/* By handle. An entry's owner is its physical_memory, and its references are the driver's count of the handle. */
static struct handle_map handles;

/* By address. An entry's owner is its physical_memory, or null if that is not counted. */
static struct handle_map mappings;

static void forget_virtual_memory(void) {
  handles = (struct handle_map){0};
  mappings = (struct handle_map){0};
  lock_reset(&virtual_lock);
}
AFTER_FORK(forget_virtual_memory)

static void drop_reference_locked(struct physical_memory *memory) {
  if (!memory) {
    return;
  }
  memory->references--;
  if (memory->references > 0) {
    return;
  }

  account_begin_change(memory->gpu);
  account_adjust(memory->gpu, MEMORY_DEVICE, -(int64_t)memory->bytes);
  account_end_change(memory->gpu);
  free(memory);
}

/* Adds one to the handle's count. */
static void add_handle_locked(CUmemGenericAllocationHandle handle, struct physical_memory *memory) {
  struct handle_entry *entry = handle_map_find(&handles, handle);
  if (entry) {
    entry->references++;
    return;
  }

  memory->references++;
  handle_map_put(&handles, (struct handle_entry){.key = handle, .owner = memory, .references = 1});
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
  const struct gpu *gpu;
  RETURN_IF_ERROR(gpu_find(properties ? driver_device_at(properties->location) : NO_DEVICE, &gpu));
  if (!gpu_has_memory_limit(gpu)) {
    return SWAPPABLE(cuMemCreate, handle, bytes, properties, flags);
  }

  struct physical_memory *memory = malloc(sizeof *memory);
  if (!memory || !cap_admit(gpu, MEMORY_DEVICE, bytes)) {
    free(memory);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *memory = (struct physical_memory){.gpu = gpu, .bytes = bytes, .references = 1};

  CUresult result = SWAPPABLE(cuMemCreate, handle, bytes, properties, flags);

  lock_acquire(&virtual_lock);
  if (result == CUDA_SUCCESS) {
    add_handle_locked(*handle, memory);
  }
  drop_reference_locked(memory);
  lock_release(&virtual_lock);

  account_end_change(gpu);
  return result;
}

/* Takes one from the handle's count. Returns its memory, with a reference for the caller, or null. */
static struct physical_memory *take_handle_locked(CUmemGenericAllocationHandle handle) {
  struct handle_entry *entry = handle_map_find(&handles, handle);
  if (!entry) {
    return NULL;
  }

  struct physical_memory *memory = entry->owner;
  entry->references--;
  if (entry->references == 0) {
    handle_map_take(&handles, handle, &(struct handle_entry){0});
  } else {
    memory->references++;
  }
  return memory;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  lock_acquire(&virtual_lock);
  struct physical_memory *memory = take_handle_locked(handle);
  lock_release(&virtual_lock);

  CUresult result = SWAPPABLE(cuMemRelease, handle);

  lock_acquire(&virtual_lock);
  if (result != CUDA_SUCCESS && memory) {
    add_handle_locked(handle, memory);
  }
  drop_reference_locked(memory);
  lock_release(&virtual_lock);
  return result;
}

/* Returns the counted memory that is mapped at an address, or null. */
static struct physical_memory *memory_at_locked(uintptr_t address) {
  for (struct handle_entry *mapping = handle_map_next(&mappings, NULL); mapping;
       mapping = handle_map_next(&mappings, mapping)) {
    if (address - mapping->key < mapping->bytes) {
      return mapping->owner;
    }
  }
  return NULL;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
  RETURN_IF_ERROR(SWAPPABLE(cuMemRetainAllocationHandle, handle, address));

  /* The handle may have been released, while its memory lived on through the mapping. */
  lock_acquire(&virtual_lock);
  const struct handle_entry *entry = handle_map_find(&handles, *handle);
  struct physical_memory *memory = entry ? entry->owner : memory_at_locked((uintptr_t)address);
  if (memory) {
    add_handle_locked(*handle, memory);
  }
  lock_release(&virtual_lock);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  lock_acquire(&virtual_lock);
  struct handle_entry *entry = handle_map_find(&handles, handle);
  struct physical_memory *memory = entry ? entry->owner : NULL;
  if (memory) {
    memory->references++;
  }
  lock_release(&virtual_lock);

  /* Not under the lock, since mapping a multicast object waits for the other devices to join it. */
  CUresult result = SWAPPABLE(cuMemMap, pointer, bytes, offset, handle, flags);

  lock_acquire(&virtual_lock);
  if (result == CUDA_SUCCESS) {
    handle_map_put(&mappings, (struct handle_entry){.key = pointer, .bytes = bytes, .owner = memory});
  } else {
    drop_reference_locked(memory);
  }
  lock_release(&virtual_lock);
  return result;
}

/* Moves a range's mappings to `taken`. The range may cover several, and gaps of whole pages between them. */
static void take_mappings_locked(CUdeviceptr start, size_t bytes, struct handle_map *taken) {
  CUdeviceptr address = start;
  while (address - start < min_u64(bytes, MAX_RANGE_BYTES)) {
    struct handle_entry mapping;
    if (handle_map_take(&mappings, address, &mapping)) {
      handle_map_put(taken, mapping);
      address += mapping.bytes;
    } else {
      address += SIZE_PAGE;
    }
  }
}

CUresult cuMemUnmap(CUdeviceptr pointer, size_t bytes) {
  struct handle_map taken = {0};
  lock_acquire(&virtual_lock);
  take_mappings_locked(pointer, bytes, &taken);
  lock_release(&virtual_lock);

  CUresult result = SWAPPABLE(cuMemUnmap, pointer, bytes);

  lock_acquire(&virtual_lock);
  for (struct handle_entry *mapping = handle_map_next(&taken, NULL); mapping;
       mapping = handle_map_next(&taken, mapping)) {
    if (result == CUDA_SUCCESS) {
      drop_reference_locked(mapping->owner);
    } else {
      handle_map_put(&mappings, *mapping);
    }
  }
  lock_release(&virtual_lock);

  handle_map_clear(&taken);
  return result;
}
