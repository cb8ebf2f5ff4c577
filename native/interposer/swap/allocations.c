#include "allocations.h"

#include <stdlib.h>

#include "../core/fork.h"
#include "devices.h"
#include "policy/chunking.h"
#include "room.h"

LIST_HEAD(allocation_list, swap_allocation);

/* Guarded by chunks_lock. */
static struct allocation_list live;
static struct allocation_list freed;

/* By device: one bit for each peer that may use its allocations. It changes under chunks_lock. */
static _Atomic uint32_t peers[MAX_GPUS];

static _Atomic uint64_t last_id;

static void forget_allocations(void) {
  LIST_INIT(&live);
  LIST_INIT(&freed);
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    peers[device] = 0;
  }
}
AFTER_FORK(forget_allocations)

static size_t mapped_bytes_of(const struct swap_allocation *allocation) {
  return round_up(allocation->bytes, CHUNK_PAGE_BYTES);
}

static uint32_t users_of(CUdevice device) {
  return peers[device] | 1U << device;
}

/* It may be only partly built, and is in no list. */
static void destroy(struct swap_allocation *allocation) {
  for (size_t offset = 0; offset < allocation->bytes; offset += allocation->chunk_bytes) {
    mapping_remove(allocation->start + offset);
  }
  REAL(cuMemAddressFree, allocation->start, mapped_bytes_of(allocation));
  free(allocation);
}

/* Grants access, and returns with chunks_lock held whatever the result. A peer may be allowed meanwhile. */
static CUresult grant_access_and_lock(struct mapping *mapping, CUdevice device) {
  for (;;) {
    mapping->readers = users_of(device);
    mapping->writers = mapping->readers;
    CUresult result = mapping_apply_access(mapping);

    lock_acquire(&chunks_lock);
    if (result != CUDA_SUCCESS || mapping->readers == users_of(device)) {
      return result;
    }
    lock_release(&chunks_lock);
  }
}

/* Maps a new chunk in an allocation, and publishes it. The caller's reference is used up. */
static CUresult add_chunk(struct swap_allocation *allocation, struct chunk *chunk, CUdeviceptr start) {
  struct mapping wanted = {.start = start, .bytes = chunk->bytes};
  struct mapping *mapping = NULL;

  CUresult result = REAL(cuMemMap, start, chunk->bytes, 0, chunk->handle, 0);
  bool is_mapped = result == CUDA_SUCCESS;
  if (is_mapped) {
    result = grant_access_and_lock(&wanted, allocation->device);
  } else {
    lock_acquire(&chunks_lock);
  }

  chunk->state = allocation->origin == ORIGIN_IMPORT ? CHUNK_IMPORTED : CHUNK_MOVABLE;
  chunk_publish_locked(chunk);
  if (result == CUDA_SUCCESS) {
    mapping = mapping_add_locked(chunk, start, chunk->bytes);
  }
  if (mapping) {
    mapping->readers = wanted.readers;
    mapping->writers = wanted.writers;
    mapping->allocation = allocation;
  }
  lock_release(&chunks_lock);

  if (is_mapped && !mapping) {
    REAL(cuMemUnmap, start, chunk->bytes);
  }
  chunk_drop(chunk);
  return result == CUDA_SUCCESS && !mapping ? CUDA_ERROR_OUT_OF_MEMORY : result;
}

static CUresult add_chunks(struct swap_allocation *allocation, chunk_source *source, void *argument) {
  const CUmemAllocationProp *properties = &swap_device_get(allocation->device)->properties;
  size_t total_bytes = mapped_bytes_of(allocation);

  for (size_t offset = 0; offset < total_bytes; offset += allocation->chunk_bytes) {
    size_t bytes = min_u64(allocation->chunk_bytes, total_bytes - offset);
    CUmemGenericAllocationHandle handle;
    RETURN_IF_ERROR(source(argument, bytes, &handle));

    struct chunk *chunk = chunk_new(handle, bytes, properties);
    RETURN_IF_ERROR(chunk ? add_chunk(allocation, chunk, allocation->start + offset) : CUDA_ERROR_OUT_OF_MEMORY);
  }
  return CUDA_SUCCESS;
}

CUresult swap_allocation_build(struct swap_allocation wanted, chunk_source *source, void *argument,
                               CUdeviceptr *pointer) {
  struct swap_allocation *allocation = malloc(sizeof *allocation);
  if (!allocation) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *allocation = wanted;
  allocation->id = ++last_id;

  CUresult result = REAL(cuMemAddressReserve, &allocation->start, mapped_bytes_of(allocation), CHUNK_PAGE_BYTES, 0, 0);
  if (result != CUDA_SUCCESS) {
    free(allocation);
    return result;
  }

  result = add_chunks(allocation, source, argument);
  if (result != CUDA_SUCCESS) {
    destroy(allocation);
    return result;
  }

  *pointer = allocation->start;
  lock_acquire(&chunks_lock);
  LIST_INSERT_HEAD(&live, allocation, link);
  lock_release(&chunks_lock);
  return CUDA_SUCCESS;
}

static CUresult create_chunk(void *properties, size_t bytes, CUmemGenericAllocationHandle *handle) {
  RETURN_IF_ERROR(REAL(cuMemCreate, handle, bytes, properties, 0));
  room_note_allocated(bytes);
  return CUDA_SUCCESS;
}

CUresult swap_allocation_create(CUdevice device, size_t bytes, CUcontext owner, enum allocation_origin origin,
                                CUdeviceptr *pointer) {
  const struct swap_device *found = swap_device_get(device);
  CUmemAllocationProp properties = found->properties;
  struct swap_allocation wanted = {
      .bytes = bytes,
      .chunk_bytes = (size_t)found->chunk_bytes,
      .device = device,
      .owner = owner,
      .origin = origin,
  };
  return WITH_ROOM(device, mapped_bytes_of(&wanted), swap_allocation_build(wanted, create_chunk, &properties, pointer));
}

struct swap_allocation *swap_allocation_find_locked(CUdeviceptr address) {
  const struct mapping *mapping = mapping_find_locked(address, 1);
  struct swap_allocation *allocation = mapping ? mapping->allocation : NULL;
  return allocation && !allocation->is_freed ? allocation : NULL;
}

bool swap_allocation_read(CUdeviceptr address, struct swap_allocation *copy) {
  lock_acquire(&chunks_lock);
  const struct swap_allocation *allocation = swap_allocation_find_locked(address);
  if (allocation) {
    *copy = *allocation;
  }
  lock_release(&chunks_lock);
  return allocation != NULL;
}

static void retire_locked(struct swap_allocation *allocation, struct allocation_list *list) {
  allocation->is_freed = true;
  LIST_REMOVE(allocation, link);
  LIST_INSERT_HEAD(list, allocation, link);
}

/* Moves the allocation that begins at an address to a list. Returns false if there is none. */
static bool retire(CUdeviceptr start, struct allocation_list *list) {
  lock_acquire(&chunks_lock);
  struct swap_allocation *allocation = swap_allocation_find_locked(start);
  bool is_found = allocation && allocation->start == start;
  if (is_found) {
    retire_locked(allocation, list);
  }
  lock_release(&chunks_lock);
  return is_found;
}

static void destroy_all(struct allocation_list *list) {
  for (struct swap_allocation *allocation = LIST_FIRST(list), *next; allocation; allocation = next) {
    next = LIST_NEXT(allocation, link);
    destroy(allocation);
  }
}

bool swap_allocations_release_freed(void) {
  if (!gate_begin_synchronizing()) {
    return false;
  }

  struct allocation_list taken = {0};
  uint32_t users = 0;
  lock_acquire(&chunks_lock);
  while (!LIST_EMPTY(&freed)) {
    users |= users_of(LIST_FIRST(&freed)->device);
    retire_locked(LIST_FIRST(&freed), &taken);
  }
  lock_release(&chunks_lock);

  swap_contexts_synchronize(users);
  gate_end_synchronizing();
  destroy_all(&taken);
  return users != 0;
}

bool swap_allocation_free(CUdeviceptr start) {
  bool is_found = retire(start, &freed);
  if (is_found) {
    swap_allocations_release_freed();
  }
  return is_found;
}

void swap_allocation_free_idle(CUdeviceptr start) {
  struct allocation_list taken = {0};
  retire(start, &taken);
  destroy_all(&taken);
}

void swap_allocations_forget_context(CUcontext context) {
  struct allocation_list taken = {0};

  lock_acquire(&chunks_lock);
  for (struct swap_allocation *allocation = LIST_FIRST(&live), *next; allocation; allocation = next) {
    next = LIST_NEXT(allocation, link);
    if (allocation->owner == context) {
      retire_locked(allocation, &taken);
    }
  }
  lock_release(&chunks_lock);

  destroy_all(&taken);
}

/* Gives the next of a device's mappings from *address on that the peer cannot use yet, and notes that it now can. */
static bool next_without_peer(CUdevice device, CUdevice peer, CUdeviceptr *address, struct mapping *copy) {
  lock_acquire(&chunks_lock);
  struct mapping *mapping = mapping_find_locked(*address, UINT64_MAX - *address);
  for (; mapping; mapping = mapping_find_locked(*address, UINT64_MAX - *address)) {
    *address = mapping->start + mapping->bytes;
    if (mapping->allocation && mapping->allocation->device == device && !(mapping->writers >> peer & 1)) {
      mapping->readers |= 1U << peer;
      mapping->writers |= 1U << peer;
      *copy = *mapping;
      break;
    }
  }
  lock_release(&chunks_lock);
  return mapping != NULL;
}

void swap_allocations_allow_peer(CUdevice device, CUdevice peer) {
  lock_acquire(&chunks_lock);
  peers[device] |= 1U << peer;
  lock_release(&chunks_lock);

  struct mapping mapping;
  for (CUdeviceptr address = 0; next_without_peer(device, peer, &address, &mapping);) {
    mapping_apply_access(&mapping);
  }
}
