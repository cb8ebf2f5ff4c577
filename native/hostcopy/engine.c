#include "engine.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "lines.h"
#include "spin.h"
#include "workers.h"

/* More threads than this only compete for the memory's bandwidth. */
#define MAX_DEFAULT_THREADS 24

/* The link idles for about 3 µs between two copies, so up to this many blocks go to the device in one. That direction
 * has no time to spare: the driver clears the memory that an eviction frees, and its copies stop meanwhile. */
#define MAX_BLOCKS_PER_COPY 4
/* A copy waits for all of its blocks, so it takes no more than this fraction of the window. */
#define MIN_COPIES_PER_WINDOW 8

/* One block's worth of the window. Slots are used in a ring, and each block has two stages: the GPU's copy and then a
 * worker's on the way out, and the reverse on the way in. */
struct slot {
  struct hostcopy_transfer block;
  bool begins_transfer;
  void *window;
  CUevent event;
  CUevent device_done; /* its own event, or that of the last block in the same copy */
  atomic_bool worker_done;
} __attribute__((aligned(LINE_BYTES)));

struct hostcopy {
  const struct cuda_driver *driver;
  struct hostcopy_options options;
  CUcontext context;
  CUstream stream;
  void *window;
  struct slot *slots;
  bool to_device;

  /* Counts of blocks, from the engine's start. */
  uint64_t submitted;
  uint64_t in_second_stage; /* or past it */
  uint64_t finished;
  uint64_t offered; /* to the workers */
  _Atomic uint64_t taken;

  struct workers *workers[2]; /* indexed by to_device; those of the other direction sleep */
};

static int clamp(int value, int least, int most) {
  if (value < least) {
    return least;
  }
  return value < most ? value : most;
}

/* One CPU is left for each direction's caller. A core writes memory about 1.7 times as fast as it reads it. */
struct hostcopy_threads hostcopy_default_threads(int cpus) {
  int threads = clamp(cpus - 2, 2, MAX_DEFAULT_THREADS);
  int to_host = (3 * threads + 4) / 8;
  return (struct hostcopy_threads){.to_device = threads - to_host, .to_host = to_host};
}

static struct slot *slot_of(const struct hostcopy *engine, uint64_t block) {
  return &engine->slots[block % (uint64_t)engine->options.window_blocks];
}

static int threads_for(const struct hostcopy *engine, bool to_device) {
  return to_device ? engine->options.threads.to_device : engine->options.threads.to_host;
}

static void copy_on_host(const struct slot *slot) {
  if (slot->block.is_pinned) {
    return;
  }

  if (slot->block.to_device) {
    lines_copy_into_cache(slot->window, slot->block.host, slot->block.bytes);
  } else {
    lines_copy_past_cache(slot->block.host, slot->window, slot->block.bytes);
  }
}

/* The workers' task. */
static void copy_next_block(void *argument) {
  struct hostcopy *engine = argument;
  struct slot *slot = slot_of(engine, engine->taken++);

  copy_on_host(slot);
  slot->worker_done = true;
}

static CUresult start_workers(struct hostcopy *engine, bool to_device) {
  int threads = threads_for(engine, to_device);
  if (threads == 0) {
    return CUDA_SUCCESS;
  }

  engine->workers[to_device] = workers_start(threads, copy_next_block, engine);
  return engine->workers[to_device] ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

static CUresult create_window(struct hostcopy *engine) {
  const struct cuda_driver *driver = engine->driver;
  size_t block_bytes = engine->options.block_bytes;
  int blocks = engine->options.window_blocks;

  driver->cuCtxGetCurrent(&engine->context);
  CUresult result = driver->cuStreamCreate(&engine->stream, CU_STREAM_NON_BLOCKING);
  if (result == CUDA_SUCCESS) {
    result = driver->cuMemHostAlloc(&engine->window, block_bytes * (size_t)blocks, 0);
  }
  for (int i = 0; i < blocks && result == CUDA_SUCCESS; i++) {
    engine->slots[i].window = (char *)engine->window + (size_t)i * block_bytes;
    result = driver->cuEventCreate(&engine->slots[i].event, CU_EVENT_DISABLE_TIMING);
  }
  return result;
}

static void destroy_window(struct hostcopy *engine) {
  for (int i = 0; i < engine->options.window_blocks && engine->slots[i].event; i++) {
    engine->driver->cuEventDestroy_v2(engine->slots[i].event);
  }
  if (engine->window) {
    engine->driver->cuMemFreeHost(engine->window);
  }
  if (engine->stream) {
    engine->driver->cuStreamDestroy_v2(engine->stream);
  }
}

CUresult hostcopy_open(const struct cuda_driver *driver, struct hostcopy_options options, struct hostcopy **opened) {
  struct hostcopy *engine = malloc(sizeof *engine);
  if (!engine) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  *engine = (struct hostcopy){
      .driver = driver,
      .options = options,
      .slots = aligned_alloc(LINE_BYTES, (size_t)options.window_blocks * sizeof(struct slot)),
  };
  if (!engine->slots) {
    hostcopy_close(engine, false);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  for (int i = 0; i < options.window_blocks; i++) {
    engine->slots[i] = (struct slot){0};
  }

  CUresult result = create_window(engine);
  for (int to_device = 0; to_device <= 1 && result == CUDA_SUCCESS; to_device++) {
    result = start_workers(engine, to_device);
  }
  if (result != CUDA_SUCCESS) {
    hostcopy_close(engine, true);
    return result;
  }

  *opened = engine;
  return CUDA_SUCCESS;
}

void hostcopy_close(struct hostcopy *engine, bool has_context) {
  workers_stop(engine->workers[true]);
  workers_stop(engine->workers[false]);

  if (has_context) {
    destroy_window(engine);
  }
  free(engine->slots);
  free(engine);
}

CUresult hostcopy_use_context(const struct hostcopy *engine) {
  return engine->driver->cuCtxSetCurrent(engine->context);
}

static char *pinned_side(const struct slot *slot) {
  return slot->block.is_pinned ? slot->block.host : slot->window;
}

/* Starts one copy by the GPU, of so many slots whose blocks adjoin. */
static CUresult start_on_device(struct hostcopy *engine, struct slot *slots, int count) {
  const struct cuda_driver *driver = engine->driver;
  CUevent event = slots[count - 1].event;

  size_t bytes = 0;
  for (int i = 0; i < count; i++) {
    bytes += slots[i].block.bytes;
    slots[i].device_done = event;
  }

  CUdeviceptr device = slots->block.device;
  CUresult result = engine->to_device ? driver->cuMemcpyHtoDAsync_v2(device, pinned_side(slots), bytes, engine->stream)
                                      : driver->cuMemcpyDtoHAsync_v2(pinned_side(slots), device, bytes, engine->stream);
  return result == CUDA_SUCCESS ? driver->cuEventRecord(event, engine->stream) : result;
}

static void start_on_host(struct hostcopy *engine, struct slot *slot) {
  slot->worker_done = false;
  engine->offered++;
  workers_offer(engine->workers[engine->to_device]);
}

/* Returns CUDA_ERROR_NOT_READY while the stage is in progress. */
static CUresult query_stage(const struct hostcopy *engine, const struct slot *slot, bool is_on_device) {
  if (is_on_device) {
    return engine->driver->cuEventQuery(slot->device_done);
  }
  return slot->worker_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

/* Reports whether one copy can carry both. It never spans two transfers, whose memory may be different allocations. */
static bool adjoins(const struct slot *slot, const struct slot *next) {
  return next == slot + 1 && !next->begins_transfer;
}

/* Returns how many blocks begin their second stage together, from the first that has not begun it. */
static int count_in_next_group(const struct hostcopy *engine) {
  int most = engine->to_device ? engine->options.window_blocks / MIN_COPIES_PER_WINDOW : 1;
  most = clamp(most, 1, MAX_BLOCKS_PER_COPY);

  int count = 1;
  for (uint64_t next = engine->in_second_stage + 1; next < engine->submitted && count < most; next++) {
    if (!adjoins(slot_of(engine, next - 1), slot_of(engine, next))) {
      break;
    }
    count++;
  }
  return count;
}

static CUresult start_second_stages(struct hostcopy *engine) {
  while (engine->in_second_stage < engine->submitted) {
    struct slot *group = slot_of(engine, engine->in_second_stage);
    int count = count_in_next_group(engine);

    for (int i = 0; i < count; i++) {
      CUresult result = query_stage(engine, &group[i], !engine->to_device);
      if (result != CUDA_SUCCESS) {
        return result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
      }
    }

    if (engine->to_device) {
      CUresult result = start_on_device(engine, group, count);
      if (result != CUDA_SUCCESS) {
        return result;
      }
    } else {
      start_on_host(engine, group);
    }
    engine->in_second_stage += (uint64_t)count;
  }
  return CUDA_SUCCESS;
}

static CUresult count_finished(struct hostcopy *engine) {
  while (engine->finished < engine->in_second_stage) {
    CUresult result = query_stage(engine, slot_of(engine, engine->finished), engine->to_device);
    if (result != CUDA_SUCCESS) {
      return result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
    }
    engine->finished++;
  }
  return CUDA_SUCCESS;
}

/* Empties the engine after an error, once nothing touches the transfers' memory any more. Returns the error. */
static CUresult abandon(struct hostcopy *engine, CUresult error) {
  for (uint64_t block = engine->finished; block < engine->offered; block++) {
    while (!slot_of(engine, block)->worker_done) {
      spin_or_sleep(0);
    }
  }
  engine->driver->cuStreamSynchronize(engine->stream);

  engine->submitted = engine->finished;
  engine->in_second_stage = engine->finished;
  engine->offered = engine->finished;
  engine->taken = engine->finished;
  return error;
}

/* Moves blocks on until no more than so many are in the window. */
static CUresult advance_until(struct hostcopy *engine, uint64_t blocks_left) {
  int64_t deadline = spin_deadline(threads_for(engine, engine->to_device));

  for (;;) {
    CUresult result = start_second_stages(engine);
    if (result == CUDA_SUCCESS && engine->submitted - engine->finished > blocks_left) {
      result = count_finished(engine);
    }
    if (result != CUDA_SUCCESS) {
      return abandon(engine, result);
    }
    if (engine->submitted - engine->finished <= blocks_left) {
      return CUDA_SUCCESS;
    }
    spin_or_sleep(deadline);
  }
}

CUresult hostcopy_finish(struct hostcopy *engine) {
  return advance_until(engine, 0);
}

static CUresult submit_block(struct hostcopy *engine, struct hostcopy_transfer block, bool begins_transfer) {
  bool turns_round = block.to_device != engine->to_device;
  CUresult result = advance_until(engine, turns_round ? 0 : (uint64_t)engine->options.window_blocks - 1);
  if (result != CUDA_SUCCESS) {
    return result;
  }

  struct slot *slot = slot_of(engine, engine->submitted);
  slot->block = block;
  slot->begins_transfer = begins_transfer;
  engine->to_device = block.to_device;

  if (block.to_device) {
    start_on_host(engine, slot);
  } else {
    result = start_on_device(engine, slot, 1);
  }
  if (result != CUDA_SUCCESS) {
    return abandon(engine, result);
  }

  engine->submitted++;
  return CUDA_SUCCESS;
}

CUresult hostcopy_submit(struct hostcopy *engine, struct hostcopy_transfer transfer) {
  size_t block_bytes = engine->options.block_bytes;
  if (!engine->workers[transfer.to_device]) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  for (size_t offset = 0; offset < transfer.bytes; offset += block_bytes) {
    struct hostcopy_transfer block = transfer;
    block.device += offset;
    block.host = (char *)transfer.host + offset;
    block.bytes = transfer.bytes - offset < block_bytes ? transfer.bytes - offset : block_bytes;

    CUresult result = submit_block(engine, block, offset == 0);
    if (result != CUDA_SUCCESS) {
      return result;
    }
  }
  return CUDA_SUCCESS;
}

uint64_t hostcopy_submitted_blocks(const struct hostcopy *engine) {
  return engine->submitted;
}

uint64_t hostcopy_finished_blocks(const struct hostcopy *engine) {
  return engine->finished;
}
