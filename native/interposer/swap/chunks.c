#include "chunks.h"

#include <search.h>
#include <stdlib.h>

#include "../core/fork.h"
#include "../core/swapped.h"

struct lock chunks_lock = LOCK_INITIALIZER(LOCK_SWAP_CHUNKS);
struct chunk_list chunks = TAILQ_HEAD_INITIALIZER(chunks);

/* Every mapping, in a tsearch tree. */
static void *mapping_tree;

static void forget_chunks(void) {
  TAILQ_INIT(&chunks);
  mapping_tree = NULL;
  lock_reset(&chunks_lock);
}
AFTER_FORK(forget_chunks)

struct chunk *chunk_new(CUmemGenericAllocationHandle handle, size_t bytes, const CUmemAllocationProp *properties) {
  struct chunk *chunk = malloc(sizeof *chunk);
  if (!chunk) {
    REAL(cuMemRelease, handle);
    return NULL;
  }

  *chunk = (struct chunk){.properties = *properties, .bytes = bytes, .handle = handle, .references = 1};
  return chunk;
}

static void count(const struct chunk *chunk, enum chunk_state state, int64_t bytes) {
  static _Atomic int64_t *const counters[] = {
      [CHUNK_MOVABLE] = movable_bytes,
      [CHUNK_SWAPPED] = swapped_bytes,
      [CHUNK_FIXED] = fixed_bytes,
  };

  if (state != CHUNK_IMPORTED) {
    counters[state][chunk_device(chunk)] += bytes;
  }
}

void chunk_publish_locked(struct chunk *chunk) {
  TAILQ_INSERT_TAIL(&chunks, chunk, link);
  count(chunk, chunk->state, (int64_t)chunk->bytes);
}

void chunk_set_state_locked(struct chunk *chunk, enum chunk_state state) {
  count(chunk, state, (int64_t)chunk->bytes);
  count(chunk, chunk->state, -(int64_t)chunk->bytes);
  chunk->state = state;
}

void chunk_drop(struct chunk *chunk) {
  lock_acquire(&chunks_lock);
  chunk->references--;
  bool is_unused = chunk->references == 0;
  if (is_unused) {
    TAILQ_REMOVE(&chunks, chunk, link);
  }
  lock_release(&chunks_lock);
  if (!is_unused) {
    return;
  }

  if (chunk->state != CHUNK_SWAPPED) {
    REAL(cuMemRelease, chunk->handle);
  }
  count(chunk, chunk->state, -(int64_t)chunk->bytes);
  host_store_free(&chunk->host, chunk->bytes);
  free(chunk);
}

/* Ranges that overlap are equal, so that a search for any part of a mapping finds it. */
static int compare_ranges(const void *left, const void *right) {
  const struct mapping *a = left;
  const struct mapping *b = right;
  if (a->start < b->start) {
    return b->start - a->start >= a->bytes ? -1 : 0;
  }
  return a->start - b->start >= b->bytes ? 1 : 0;
}

struct mapping *mapping_add_locked(struct chunk *chunk, CUdeviceptr start, size_t bytes) {
  struct mapping *mapping = malloc(sizeof *mapping);
  if (!mapping) {
    return NULL;
  }

  *mapping = (struct mapping){.start = start, .bytes = bytes, .chunk = chunk};
  struct mapping **node = tsearch(mapping, &mapping_tree, compare_ranges);
  if (!node || *node != mapping) {
    free(mapping);
    return NULL;
  }

  LIST_INSERT_HEAD(&chunk->mappings, mapping, link);
  chunk->references++;
  return mapping;
}

struct mapping *mapping_find_locked(CUdeviceptr start, size_t bytes) {
  struct mapping *lowest = NULL;

  /* A search finds any of those that overlap, so it is repeated below what it has found. */
  while (bytes != 0) {
    struct mapping **node = tfind(&(struct mapping){.start = start, .bytes = bytes}, &mapping_tree, compare_ranges);
    if (!node) {
      break;
    }
    lowest = *node;
    bytes = lowest->start > start ? lowest->start - start : 0;
  }
  return lowest;
}

struct mapping *mapping_next_locked(const struct mapping *mapping, CUdeviceptr end) {
  CUdeviceptr next = mapping->start + mapping->bytes;
  return next < end ? mapping_find_locked(next, end - next) : NULL;
}

void mapping_note_access_locked(struct mapping *mapping, const CUmemAccessDesc *access, size_t access_count) {
  for (size_t i = 0; i < access_count; i++) {
    CUdevice device = driver_device_at(access[i].location);
    if (device >= 0 && device < MAX_GPUS) {
      uint32_t bit = 1U << device;
      bool writes = access[i].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
      mapping->readers = access[i].flags != 0 ? mapping->readers | bit : mapping->readers & ~bit;
      mapping->writers = writes ? mapping->writers | bit : mapping->writers & ~bit;
    } else if (mapping->chunk->state == CHUNK_MOVABLE) {
      chunk_set_state_locked(mapping->chunk, CHUNK_FIXED); /* the host's accesses pass no gate */
    }
  }
}

CUresult mapping_apply_access(const struct mapping *mapping) {
  CUmemAccessDesc access[MAX_GPUS];
  size_t access_count = 0;

  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    if (mapping->readers >> device & 1) {
      access[access_count++] = (CUmemAccessDesc){
          .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
          .flags = mapping->writers >> device & 1 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_READ,
      };
    }
  }
  return access_count != 0 ? REAL(cuMemSetAccess, mapping->start, mapping->bytes, access, access_count) : CUDA_SUCCESS;
}

CUresult mapping_remove(CUdeviceptr start) {
  lock_acquire(&chunks_lock);
  struct mapping *mapping = mapping_find_locked(start, 1);
  bool is_in_driver = mapping && mapping->chunk->state != CHUNK_SWAPPED;
  if (mapping) {
    tdelete(mapping, &mapping_tree, compare_ranges);
    LIST_REMOVE(mapping, link);
  }
  lock_release(&chunks_lock);
  if (!mapping) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  CUresult result = is_in_driver ? REAL(cuMemUnmap, mapping->start, mapping->bytes) : CUDA_SUCCESS;
  chunk_drop(mapping->chunk);
  free(mapping);
  return result;
}

bool chunks_have_address(CUdeviceptr address) {
  lock_acquire(&chunks_lock);
  bool is_found = mapping_find_locked(address, 1) != NULL;
  lock_release(&chunks_lock);
  return is_found;
}
