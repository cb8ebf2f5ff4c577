#include "virtual_calls.h"

#include "../../handlemap/handlemap.h"
#include "../core/fork.h"
#include "chunks.h"
#include "devices.h"
#include "room.h"
#include "swapper.h"

/* The place of `usage` in allocFlags. Memory with a special use, such as backing an array, is left to the driver. */
#define USAGE_FLAG_INDEX 2

/* The chunks that the program holds as handles, each with its count. Guarded by chunks_lock. */
static struct handle_map handles;

static void forget_handles(void) {
  handles = (struct handle_map){0};
}
AFTER_FORK(forget_handles)

/* Returns null for a handle of the driver's own. */
static struct chunk *chunk_of_locked(CUmemGenericAllocationHandle handle) {
  const struct handle_entry *entry = handle_map_find(&handles, handle);
  return entry ? entry->owner : NULL;
}

static struct chunk *chunk_of(CUmemGenericAllocationHandle handle) {
  lock_acquire(&chunks_lock);
  struct chunk *chunk = chunk_of_locked(handle);
  lock_release(&chunks_lock);
  return chunk;
}

static CUresult add_handle_locked(struct chunk *chunk, CUmemGenericAllocationHandle *handle) {
  uint64_t key = (uintptr_t)chunk;
  if (!handle_map_find(&handles, key) && !handle_map_put(&handles, (struct handle_entry){.key = key, .owner = chunk})) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  handle_map_find(&handles, key)->references++;
  chunk->references++;
  *handle = key;
  return CUDA_SUCCESS;
}

static CUresult create_chunk(CUmemGenericAllocationHandle *handle, size_t bytes,
                             const CUmemAllocationProp *properties) {
  CUmemGenericAllocationHandle real_handle;
  RETURN_IF_ERROR(REAL(cuMemCreate, &real_handle, bytes, properties, 0));
  room_note_allocated(bytes);

  struct chunk *chunk = chunk_new(real_handle, bytes, properties);
  if (!chunk) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  lock_acquire(&chunks_lock);
  chunk_publish_locked(chunk);
  CUresult result = add_handle_locked(chunk, handle);
  lock_release(&chunks_lock);

  chunk_drop(chunk);
  return result;
}

CUresult swap_cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                          unsigned long long flags) {
  CUdevice device = handle && properties ? driver_device_at(properties->location) : NO_DEVICE;
  if (!swap_device_find(device) || !swapper_start()) {
    return REAL(cuMemCreate, handle, bytes, properties, flags);
  }

  if (flags != 0 || properties->allocFlags[USAGE_FLAG_INDEX] != 0) {
    return WITH_ROOM(device, bytes, REAL(cuMemCreate, handle, bytes, properties, flags));
  }
  return WITH_ROOM(device, bytes, create_chunk(handle, bytes, properties));
}

CUresult swap_cuMemRelease(CUmemGenericAllocationHandle handle) {
  lock_acquire(&chunks_lock);
  struct handle_entry *entry = handle_map_find(&handles, handle);
  struct chunk *chunk = entry ? entry->owner : NULL;
  if (entry && --entry->references == 0) {
    handle_map_take(&handles, handle, &(struct handle_entry){0});
  }
  lock_release(&chunks_lock);

  if (!chunk) {
    return REAL(cuMemRelease, handle);
  }
  chunk_drop(chunk);
  return CUDA_SUCCESS;
}

/* A plain allocation has no handle. Libraries such as NCCL tell the two kinds apart by that. */
CUresult swap_cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
  CUresult result = CUDA_ERROR_INVALID_VALUE;

  lock_acquire(&chunks_lock);
  const struct mapping *mapping = mapping_find_locked((uintptr_t)address, 1);
  if (mapping && !mapping->allocation && handle) {
    result = add_handle_locked(mapping->chunk, handle);
  }
  lock_release(&chunks_lock);

  return mapping ? result : REAL(cuMemRetainAllocationHandle, handle, address);
}

static CUresult map_chunk(CUdeviceptr pointer, size_t bytes, size_t offset, struct chunk *chunk,
                          unsigned long long flags) {
  RETURN_IF_ERROR(REAL(cuMemMap, pointer, bytes, offset, chunk->handle, flags));

  lock_acquire(&chunks_lock);
  bool is_recorded = mapping_add_locked(chunk, pointer, bytes) != NULL;
  if (offset != 0 || flags != 0) {
    chunk_set_state_locked(chunk, CHUNK_FIXED); /* the mover would not map it again in the same way */
  }
  lock_release(&chunks_lock);

  if (!is_recorded) {
    REAL(cuMemUnmap, pointer, bytes);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return CUDA_SUCCESS;
}

/* The driver cannot see that a swapped chunk's addresses are taken. */
CUresult swap_cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                       unsigned long long flags) {
  lock_acquire(&chunks_lock);
  struct chunk *chunk = chunk_of_locked(handle);
  bool is_taken = mapping_find_locked(pointer, bytes) != NULL;
  lock_release(&chunks_lock);

  if (is_taken) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (!chunk) {
    return REAL(cuMemMap, pointer, bytes, offset, handle, flags);
  }
  return WHILE_RESIDENT(map_chunk(pointer, bytes, offset, chunk, flags));
}

/* Copies out the lowest of our mappings in a range. Returns false if there is none. */
static bool read_first_mapping(CUdeviceptr start, CUdeviceptr end, struct mapping *copy) {
  lock_acquire(&chunks_lock);
  const struct mapping *mapping = start < end ? mapping_find_locked(start, end - start) : NULL;
  if (mapping) {
    *copy = *mapping;
  }
  lock_release(&chunks_lock);
  return mapping != NULL;
}

/* The range may cover several mappings, of ours and of the driver's own, but no part of one. */
CUresult swap_cuMemUnmap(CUdeviceptr pointer, size_t bytes) {
  CUdeviceptr end = pointer + bytes;
  struct mapping mapping;
  if (!read_first_mapping(pointer, end, &mapping)) {
    return REAL(cuMemUnmap, pointer, bytes);
  }

  struct mapping last;
  bool cuts_last = read_first_mapping(end - 1, end, &last) && last.start + last.bytes != end;
  if (mapping.start < pointer || cuts_last || mapping.allocation) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  for (; read_first_mapping(pointer, end, &mapping); pointer = mapping.start + mapping.bytes) {
    if (mapping.start > pointer) {
      REAL(cuMemUnmap, pointer, mapping.start - pointer); /* it fails if nothing is there */
    }
    RETURN_IF_ERROR(mapping_remove(mapping.start));
  }
  if (pointer < end) {
    REAL(cuMemUnmap, pointer, end - pointer);
  }
  return CUDA_SUCCESS;
}

static CUresult set_access(CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *access, size_t count) {
  RETURN_IF_ERROR(REAL(cuMemSetAccess, pointer, bytes, access, count));

  lock_acquire(&chunks_lock);
  for (struct mapping *mapping = mapping_find_locked(pointer, bytes); mapping;
       mapping = mapping_next_locked(mapping, pointer + bytes)) {
    mapping_note_access_locked(mapping, access, count);
  }
  lock_release(&chunks_lock);
  return CUDA_SUCCESS;
}

CUresult swap_cuMemSetAccess(CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *access, size_t count) {
  if (!read_first_mapping(pointer, pointer + bytes, &(struct mapping){0})) {
    return REAL(cuMemSetAccess, pointer, bytes, access, count);
  }
  return WHILE_RESIDENT(set_access(pointer, bytes, access, count));
}

CUresult swap_cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                     CUmemGenericAllocationHandle handle) {
  const struct chunk *chunk = chunk_of(handle);
  if (!chunk) {
    return REAL(cuMemGetAllocationPropertiesFromHandle, properties, handle);
  }
  return WHILE_RESIDENT(REAL(cuMemGetAllocationPropertiesFromHandle, properties, chunk->handle));
}

CUresult swap_fix_handle(CUmemGenericAllocationHandle *handle) {
  struct chunk *chunk = chunk_of(*handle);
  if (!chunk) {
    return CUDA_SUCCESS;
  }

  RETURN_IF_ERROR(gate_enter());
  lock_acquire(&chunks_lock);
  chunk_set_state_locked(chunk, CHUNK_FIXED);
  *handle = chunk->handle;
  lock_release(&chunks_lock);
  gate_leave();
  return CUDA_SUCCESS;
}

CUresult swap_fix_range(CUdeviceptr start, size_t bytes) {
  if (!read_first_mapping(start, start + bytes, &(struct mapping){0})) {
    return CUDA_SUCCESS;
  }

  RETURN_IF_ERROR(gate_enter());
  lock_acquire(&chunks_lock);
  for (struct mapping *mapping = mapping_find_locked(start, bytes); mapping;
       mapping = mapping_next_locked(mapping, start + bytes)) {
    if (mapping->chunk->state == CHUNK_MOVABLE) {
      chunk_set_state_locked(mapping->chunk, CHUNK_FIXED);
    }
  }
  lock_release(&chunks_lock);
  gate_leave();
  return CUDA_SUCCESS;
}
