#include "mover.h"

#include <sched.h>
#include <string.h>

#include "../../hostcopy/engine.h"
#include "../core/clock.h"
#include "../core/fork.h"
#include "devices.h"

/* Guarded by chunks_lock. */
static struct device_engine {
  struct hostcopy *engine;
  CUcontext context;
} engines[MAX_GPUS];

static void forget_engines(void) {
  memset(engines, 0, sizeof engines);
}
AFTER_FORK(forget_engines)

static struct hostcopy_options engine_options(void) {
  cpu_set_t cpus;
  int cpu_count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;

  return (struct hostcopy_options){
      .block_bytes = HOSTCOPY_DEFAULT_BLOCK_BYTES,
      .window_blocks = HOSTCOPY_DEFAULT_WINDOW_BLOCKS,
      .threads = hostcopy_default_threads(cpu_count),
  };
}

static bool has_engine(CUdevice device) {
  lock_acquire(&chunks_lock);
  bool has_one = engines[device].engine != NULL;
  lock_release(&chunks_lock);
  return has_one;
}

CUresult mover_prepare(CUdevice device) {
  if (has_engine(device)) {
    return CUDA_SUCCESS;
  }

  struct device_engine made = {.context = swap_context_of(device)};
  if (!made.context) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }

  CUcontext previous = driver_switch_context(made.context);
  CUresult result = hostcopy_open(real_driver(), engine_options(), &made.engine);

  lock_acquire(&chunks_lock);
  bool is_needed = !engines[device].engine;
  if (is_needed) {
    engines[device] = made;
  }
  lock_release(&chunks_lock);

  if (!is_needed && made.engine) {
    hostcopy_close(made.engine, true); /* another thread was faster */
  }
  driver_switch_context(previous);
  return result;
}

void mover_forget_context(CUcontext context) {
  lock_acquire(&chunks_lock);
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    if (engines[device].engine && engines[device].context == context) {
      hostcopy_close(engines[device].engine, false);
      engines[device].engine = NULL;
    }
  }
  lock_release(&chunks_lock);
}

/* ---- One chunk's place on the GPU ---- */

/* Unmaps the chunk's mappings that come before `end`, which is null for all, and frees its memory on the GPU. */
static void take_off_gpu(struct chunk *chunk, const struct mapping *end) {
  for (struct mapping *mapping = LIST_FIRST(&chunk->mappings); mapping != end; mapping = LIST_NEXT(mapping, link)) {
    REAL(cuMemUnmap, mapping->start, mapping->bytes);
  }
  REAL(cuMemRelease, chunk->handle);
}

static CUresult map_with_access(const struct mapping *mapping) {
  RETURN_IF_ERROR(REAL(cuMemMap, mapping->start, mapping->bytes, 0, mapping->chunk->handle, 0));

  CUresult result = mapping_apply_access(mapping);
  if (result != CUDA_SUCCESS) {
    REAL(cuMemUnmap, mapping->start, mapping->bytes);
  }
  return result;
}

/* Gives the chunk new memory on the GPU, at all of its addresses. */
static CUresult put_on_gpu(struct chunk *chunk) {
  RETURN_IF_ERROR(REAL(cuMemCreate, &chunk->handle, chunk->bytes, &chunk->properties, 0));

  for (struct mapping *mapping = LIST_FIRST(&chunk->mappings); mapping; mapping = LIST_NEXT(mapping, link)) {
    CUresult result = map_with_access(mapping);
    if (result != CUDA_SUCCESS) {
      take_off_gpu(chunk, mapping);
      return result;
    }
  }
  return CUDA_SUCCESS;
}

/* Finds an address at which the whole chunk can be read and written, mapping it at a scratch address if need be. */
static CUresult open_for_copy(struct chunk *chunk, CUdeviceptr *address) {
  uint32_t own_device = 1U << chunk_device(chunk);
  for (struct mapping *mapping = LIST_FIRST(&chunk->mappings); mapping; mapping = LIST_NEXT(mapping, link)) {
    if (mapping->bytes == chunk->bytes && mapping->writers & own_device) {
      *address = mapping->start;
      return CUDA_SUCCESS;
    }
  }

  struct mapping scratch = {.bytes = chunk->bytes, .readers = own_device, .writers = own_device, .chunk = chunk};
  RETURN_IF_ERROR(REAL(cuMemAddressReserve, &scratch.start, chunk->bytes, 0, 0, 0));
  CUresult result = map_with_access(&scratch);
  if (result != CUDA_SUCCESS) {
    REAL(cuMemAddressFree, scratch.start, chunk->bytes);
    return result;
  }

  chunk->scratch = scratch.start;
  *address = scratch.start;
  return CUDA_SUCCESS;
}

static void close_after_copy(struct chunk *chunk) {
  if (chunk->scratch != 0) {
    REAL(cuMemUnmap, chunk->scratch, chunk->bytes);
    REAL(cuMemAddressFree, chunk->scratch, chunk->bytes);
    chunk->scratch = 0;
  }
}

/* ---- A run of chunks ---- */

static struct chunk *first_to_move(const struct move *move, struct chunk *from) {
  enum chunk_state wanted = move->to_device ? CHUNK_SWAPPED : CHUNK_MOVABLE;
  while (from && (from->state != wanted || chunk_device(from) != move->device)) {
    from = TAILQ_NEXT(from, link);
  }
  return from;
}

void move_begin(struct move *move, CUdevice device, bool to_device) {
  *move = (struct move){.device = device, .to_device = to_device, .error = mover_prepare(device)};

  lock_acquire(&chunks_lock);
  if (move->error == CUDA_SUCCESS) {
    move->engine = engines[device].engine;
    move->next = first_to_move(move, TAILQ_FIRST(&chunks));
    driver_switch_context(engines[device].context);
  }
}

/* Ends the flight of the oldest chunk. It is left on the GPU if it has arrived there, or has failed to leave. */
static void land(struct move *move, bool has_arrived) {
  struct chunk *chunk = move->in_flight;
  move->in_flight = chunk->next_in_flight;
  move->bytes_in_flight -= (int64_t)chunk->bytes;
  move->bytes_moved += has_arrived ? (int64_t)chunk->bytes : 0;
  close_after_copy(chunk);

  if (has_arrived != move->to_device) {
    chunk_set_state_locked(chunk, CHUNK_SWAPPED);
    take_off_gpu(chunk, NULL);
  } else if (host_store_is_short()) {
    host_store_free(&chunk->host, chunk->bytes);
  }
}

static void land_arrivals(struct move *move) {
  while (move->in_flight && move->in_flight->last_block <= hostcopy_finished_blocks(move->engine)) {
    land(move, true);
  }
}

static void add_to_flight(struct move *move, struct chunk *chunk) {
  struct chunk **end = &move->in_flight;
  while (*end) {
    end = &(*end)->next_in_flight;
  }

  *end = chunk;
  chunk->next_in_flight = NULL;
  chunk->last_block = UINT64_MAX;
  move->bytes_in_flight += (int64_t)chunk->bytes;
}

/* A chunk on its way to the GPU counts as there, since it has taken the room. */
static bool make_destination(struct move *move, struct chunk *chunk) {
  if (!move->to_device) {
    return host_store_claim(&chunk->host, chunk->bytes);
  }

  CUresult result = put_on_gpu(chunk);
  if (result == CUDA_SUCCESS) {
    chunk_set_state_locked(chunk, CHUNK_MOVABLE);
  } else if (result != CUDA_ERROR_OUT_OF_MEMORY) {
    move->error = result;
  }
  return result == CUDA_SUCCESS;
}

bool move_next(struct move *move) {
  struct chunk *chunk = move->next;
  if (!chunk || move->error != CUDA_SUCCESS || !make_destination(move, chunk)) {
    return false;
  }
  move->next = first_to_move(move, TAILQ_NEXT(chunk, link));
  add_to_flight(move, chunk);

  struct hostcopy_transfer transfer = {.to_device = move->to_device, .host = chunk->host.memory, .bytes = chunk->bytes};
  move->error = open_for_copy(chunk, &transfer.device);
  if (move->error == CUDA_SUCCESS) {
    move->error = hostcopy_submit(move->engine, transfer);
  }
  if (move->error != CUDA_SUCCESS) {
    return false;
  }

  chunk->last_block = hostcopy_submitted_blocks(move->engine);
  land_arrivals(move);
  return true;
}

CUresult move_end(struct move *move) {
  if (move->engine) {
    CUresult result = hostcopy_finish(move->engine);
    move->error = move->error != CUDA_SUCCESS ? move->error : result;
    land_arrivals(move);
    driver_switch_context(NULL); /* it may be destroyed once the caller lets go of it */
  }

  while (move->in_flight) {
    land(move, false);
  }
  lock_release(&chunks_lock);
  return move->error;
}

bool mover_give_up_host_pages(int64_t duration) {
  int64_t deadline = now_ns() + duration;

  lock_acquire(&chunks_lock);
  struct chunk *chunk = TAILQ_FIRST(&chunks);
  for (; chunk; chunk = TAILQ_NEXT(chunk, link)) {
    if (chunk->state == CHUNK_SWAPPED || !chunk->host.is_claimed) {
      continue;
    }
    if (now_ns() > deadline) {
      break;
    }
    host_store_give_up(&chunk->host, chunk->bytes);
  }
  lock_release(&chunks_lock);
  return !chunk;
}
