#include "pool_cache.h"

#include <stdlib.h>
#include <string.h>

#include "../../handlemap/handlemap.h"
#include "../core/clock.h"
#include "../core/fork.h"
#include "allocations.h"
#include "policy/chunking.h"

/* The work may be a collective whose other half this thread has yet to launch. */
#define EMPTY_TIMEOUT (2 * SECONDS)
#define EMPTY_POLL_INTERVAL (100 * MICROSECONDS)

struct block {
  CUdeviceptr start;
  uint64_t bytes;
  CUdevice device;

  /* Where it was last freed. The event is null if its use is known to have ended. */
  CUstream stream;
  CUevent event;
  CUcontext event_context;
  LIST_ENTRY(block) link;
};

LIST_HEAD(block_list, block);

/* The lock is held across queries of events, which never wait. */
static struct lock cache_lock = LOCK_INITIALIZER(LOCK_SWAP_POOL);
static struct handle_map in_use; /* by address; an entry's owner is its block */
static struct block_list cached[MAX_GPUS];
static struct pool_figures figures[MAX_GPUS];

static void forget_cache(void) {
  in_use = (struct handle_map){0};
  memset(cached, 0, sizeof cached);
  memset(figures, 0, sizeof figures);
  lock_reset(&cache_lock);
}
AFTER_FORK(forget_cache)

static bool is_idle(const struct block *block) {
  return !block->event || REAL(cuEventQuery, block->event) != CUDA_ERROR_NOT_READY;
}

static void destroy(struct block *block) {
  if (block->event) {
    REAL(cuEventDestroy_v2, block->event);
  }
  swap_allocation_free_idle(block->start);
  free(block);
}

/* Takes the smallest cached block that will do, or returns null. */
static struct block *take_cached(CUdevice device, uint64_t bytes, CUstream stream) {
  struct block *best = NULL;

  lock_acquire(&cache_lock);
  for (struct block *block = LIST_FIRST(&cached[device]); block; block = LIST_NEXT(block, link)) {
    bool is_better = pool_block_fits(block->bytes, bytes) && (!best || block->bytes < best->bytes);
    if (is_better && (block->stream == stream || is_idle(block))) {
      best = block;
    }
    if (best && best->bytes == bytes) {
      break;
    }
  }
  if (best) {
    LIST_REMOVE(best, link);
  }
  lock_release(&cache_lock);
  return best;
}

static CUresult make_block(CUdevice device, uint64_t bytes, struct block **made) {
  pool_cache_trim(device, pool_reserve_limit(pool_cache_figures(device).used_high));

  CUdeviceptr start;
  CUresult result = swap_allocation_create(device, bytes, NULL, ORIGIN_POOL, &start);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && pool_cache_empty(device)) {
    result = swap_allocation_create(device, bytes, NULL, ORIGIN_POOL, &start);
  }
  RETURN_IF_ERROR(result);

  *made = malloc(sizeof **made);
  if (!*made) {
    swap_allocation_free_idle(start);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  **made = (struct block){.start = start, .bytes = bytes, .device = device};

  lock_acquire(&cache_lock);
  struct pool_figures *pool = &figures[device];
  pool->reserved_bytes += bytes;
  pool->reserved_high = pool->reserved_bytes > pool->reserved_high ? pool->reserved_bytes : pool->reserved_high;
  lock_release(&cache_lock);
  return CUDA_SUCCESS;
}

CUresult pool_cache_allocate(CUdevice device, size_t bytes, CUstream stream, CUdeviceptr *pointer) {
  uint64_t block_bytes = round_up(bytes, CHUNK_PAGE_BYTES);
  struct block *block = take_cached(device, block_bytes, stream);
  if (!block) {
    RETURN_IF_ERROR(make_block(device, block_bytes, &block));
  }

  /* One handle can name several streams: each thread's own, or one that was destroyed and a new one. */
  bool must_wait = block->event && block->stream == stream;
  CUresult result = must_wait ? REAL(cuStreamWaitEvent, stream, block->event, 0) : CUDA_SUCCESS;

  lock_acquire(&cache_lock);
  if (result == CUDA_SUCCESS && !handle_map_put(&in_use, (struct handle_entry){.key = block->start, .owner = block})) {
    result = CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (result == CUDA_SUCCESS) {
    struct pool_figures *pool = &figures[device];
    pool->used_bytes += block->bytes;
    pool->used_high = pool->used_bytes > pool->used_high ? pool->used_bytes : pool->used_high;
    *pointer = block->start;
  } else {
    LIST_INSERT_HEAD(&cached[device], block, link);
  }
  lock_release(&cache_lock);
  return result;
}

static struct block *find_in_use(CUdeviceptr pointer) {
  lock_acquire(&cache_lock);
  const struct handle_entry *entry = handle_map_find(&in_use, pointer);
  struct block *block = entry ? entry->owner : NULL;
  lock_release(&cache_lock);
  return block;
}

bool pool_cache_owns(CUdeviceptr pointer) {
  return find_in_use(pointer) != NULL;
}

static void return_to_cache(struct block *block) {
  lock_acquire(&cache_lock);
  handle_map_take(&in_use, block->start, &(struct handle_entry){0});
  figures[block->device].used_bytes -= block->bytes;
  LIST_INSERT_HEAD(&cached[block->device], block, link);
  lock_release(&cache_lock);
}

static void drop_event(struct block *block) {
  if (block->event) {
    REAL(cuEventDestroy_v2, block->event);
  }
  block->event = NULL;
}

/* An event can be recorded only on a stream of its own context. */
static CUresult mark_end_of_use(struct block *block, CUstream stream) {
  CUcontext context = driver_context_of_stream(stream);
  if (!context) {
    return CUDA_ERROR_INVALID_HANDLE;
  }

  if (!block->event || block->event_context != context) {
    drop_event(block);
    CUcontext previous = driver_switch_context(context);
    CUresult result = REAL(cuEventCreate, &block->event, CU_EVENT_DISABLE_TIMING);
    driver_switch_context(previous);
    RETURN_IF_ERROR(result);
  }

  block->event_context = context;
  block->stream = stream;
  return REAL(cuEventRecord, block->event, stream);
}

CUresult pool_cache_free(CUdeviceptr pointer, CUstream stream) {
  struct block *block = find_in_use(pointer);
  if (!block) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  RETURN_IF_ERROR(mark_end_of_use(block, stream));
  return_to_cache(block);
  return CUDA_SUCCESS;
}

void pool_cache_free_idle(CUdeviceptr pointer) {
  struct block *block = find_in_use(pointer);
  if (block) {
    drop_event(block);
    return_to_cache(block);
  }
}

/* Takes the idle block that has been cached for longest, if more than so much is reserved. */
static struct block *take_excess(CUdevice device, uint64_t keep_bytes) {
  struct block *oldest = NULL;

  lock_acquire(&cache_lock);
  struct block *block = figures[device].reserved_bytes > keep_bytes ? LIST_FIRST(&cached[device]) : NULL;
  for (; block; block = LIST_NEXT(block, link)) {
    if (is_idle(block)) {
      drop_event(block);
      oldest = block;
    }
  }
  if (oldest) {
    LIST_REMOVE(oldest, link);
    figures[device].reserved_bytes -= oldest->bytes;
  }
  lock_release(&cache_lock);
  return oldest;
}

bool pool_cache_trim(CUdevice device, uint64_t keep_bytes) {
  bool has_trimmed = false;
  for (struct block *block = take_excess(device, keep_bytes); block; block = take_excess(device, keep_bytes)) {
    destroy(block);
    has_trimmed = true;
  }
  return has_trimmed;
}

static bool has_cached_blocks(CUdevice device) {
  struct pool_figures pool = pool_cache_figures(device);
  return pool.reserved_bytes > pool.used_bytes;
}

bool pool_cache_empty(CUdevice device) {
  int64_t deadline = now_ns() + EMPTY_TIMEOUT;

  bool has_trimmed = pool_cache_trim(device, 0);
  while (has_cached_blocks(device) && now_ns() < deadline) {
    sleep_ns(EMPTY_POLL_INTERVAL);
    has_trimmed |= pool_cache_trim(device, 0);
  }
  return has_trimmed;
}

static void forget_event(struct block *block, CUcontext context) {
  if (block->event_context == context) {
    block->event = NULL;
  }
}

void pool_cache_forget_context(CUcontext context) {
  lock_acquire(&cache_lock);
  for (struct handle_entry *entry = handle_map_next(&in_use, NULL); entry; entry = handle_map_next(&in_use, entry)) {
    forget_event(entry->owner, context);
  }
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    for (struct block *block = LIST_FIRST(&cached[device]); block; block = LIST_NEXT(block, link)) {
      forget_event(block, context);
    }
  }
  lock_release(&cache_lock);

  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    pool_cache_trim(device, 0);
  }
}

struct pool_figures pool_cache_figures(CUdevice device) {
  lock_acquire(&cache_lock);
  struct pool_figures pool = figures[device];
  lock_release(&cache_lock);
  return pool;
}

void pool_cache_reset_high(CUdevice device, CUmemPool_attribute attribute) {
  lock_acquire(&cache_lock);
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) {
    figures[device].reserved_high = figures[device].reserved_bytes;
  }
  if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH) {
    figures[device].used_high = figures[device].used_bytes;
  }
  lock_release(&cache_lock);
}
