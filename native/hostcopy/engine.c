#include "engine.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "lines.h"

/* More threads than this only compete for the memory's bandwidth. */
#define MAX_DEFAULT_THREADS 24

/* The link idles for about 3 µs between two copies, so up to this many blocks go to the device in one. That direction
 * has no time to spare: the driver clears the memory that an eviction frees, and its copies stop meanwhile. */
#define MAX_BLOCKS_PER_COPY 4
/* A copy waits for all of its blocks, so it takes no more than this fraction of the window. */
#define MIN_COPIES_PER_WINDOW 8

/* A thread spins for this long before it sleeps, since waking takes longer than a block does. It never yields: on a
 * busy machine that would cost a whole time slice. */
#define SPIN_NS 500000
#define POLL_INTERVAL_NS 20000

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

/* The workers of one direction. Those of the other direction sleep meanwhile. */
struct pool {
  struct hostcopy *engine;
  sem_t offers;
  pthread_t *workers;
  int size;
  int started;
};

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

  struct pool pools[2]; /* indexed by to_device */
  atomic_bool is_closing;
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

static int64_t monotonic_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Returns when a wait that begins now should stop spinning. A pool of one worker has no CPU to spare. */
static int64_t end_of_spinning(const struct pool *pool) {
  return pool->size > 1 ? monotonic_ns() + SPIN_NS : 0;
}

/* Spins for a moment, and leaves the core to its other hardware thread. Returns false once the time is up. */
static bool spin_until(int64_t deadline) {
#ifdef __x86_64__
  for (int i = 0; i < 16; i++) {
    __builtin_ia32_pause();
  }
#endif
  return monotonic_ns() < deadline;
}

static void wait_a_moment(int64_t spin_deadline) {
  if (!spin_until(spin_deadline)) {
    nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, NULL);
  }
}

static void wait_for_offer(struct pool *pool) {
  for (int64_t deadline = end_of_spinning(pool); spin_until(deadline);) {
    if (sem_trywait(&pool->offers) == 0) {
      return;
    }
  }

  while (sem_wait(&pool->offers) != 0) {
    continue;
  }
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

static void *work(void *argument) {
  struct pool *pool = argument;
  struct hostcopy *engine = pool->engine;
  pthread_setname_np(pthread_self(), "gorun-copy");

  for (wait_for_offer(pool); !engine->is_closing; wait_for_offer(pool)) {
    struct slot *slot = slot_of(engine, engine->taken++);
    copy_on_host(slot);
    slot->worker_done = true;
  }
  return NULL;
}

/* The workers take no signals, so that the program's own threads receive them. */
static CUresult start_workers(struct pool *pool) {
  if (pool->size == 0) {
    return CUDA_SUCCESS;
  }

  pool->workers = calloc((size_t)pool->size, sizeof(pthread_t));
  if (!pool->workers) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);

  while (pool->started < pool->size && pthread_create(&pool->workers[pool->started], NULL, work, pool) == 0) {
    pool->started++;
  }

  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return pool->started > 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

static void open_pool(struct hostcopy *engine, bool to_device, int size) {
  struct pool *pool = &engine->pools[to_device];
  *pool = (struct pool){.engine = engine, .size = size};
  sem_init(&pool->offers, 0, 0);
}

/* The engine's is_closing must be set. */
static void close_pool(struct pool *pool) {
  for (int i = 0; i < pool->started; i++) {
    sem_post(&pool->offers);
  }
  for (int i = 0; i < pool->started; i++) {
    pthread_join(pool->workers[i], NULL);
  }

  sem_destroy(&pool->offers);
  free(pool->workers);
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
  open_pool(engine, true, options.threads.to_device);
  open_pool(engine, false, options.threads.to_host);
  if (!engine->slots) {
    hostcopy_close(engine, false);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  for (int i = 0; i < options.window_blocks; i++) {
    engine->slots[i] = (struct slot){0};
  }

  CUresult result = create_window(engine);
  for (int to_device = 0; to_device <= 1 && result == CUDA_SUCCESS; to_device++) {
    result = start_workers(&engine->pools[to_device]);
  }
  if (result != CUDA_SUCCESS) {
    hostcopy_close(engine, true);
    return result;
  }

  *opened = engine;
  return CUDA_SUCCESS;
}

void hostcopy_close(struct hostcopy *engine, bool has_context) {
  engine->is_closing = true;
  close_pool(&engine->pools[true]);
  close_pool(&engine->pools[false]);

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
  sem_post(&engine->pools[engine->to_device].offers);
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
      wait_a_moment(0);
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
  int64_t spin_deadline = end_of_spinning(&engine->pools[engine->to_device]);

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
    wait_a_moment(spin_deadline);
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
  if (engine->pools[transfer.to_device].size == 0) {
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
