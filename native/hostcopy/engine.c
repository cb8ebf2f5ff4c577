#include "engine.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "lines.h"

/* More threads than this only compete for the memory's bandwidth. */
#define MAX_DEFAULT_THREADS 12

/* A thread spins for this long before it sleeps, since waking takes longer than a block does. It never yields: on a
 * busy machine that would cost a whole time slice. */
#define SPIN_NS 500000
#define POLL_INTERVAL_NS 20000

/* One block's worth of the window. Slots are used in a ring, and each block has two stages: the GPU's copy and then a
 * worker's on the way out, and the reverse on the way in. */
struct slot {
  struct hostcopy_transfer block;
  void *window;
  CUevent device_done;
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

  sem_t offers;
  atomic_bool is_closing;
  pthread_t *workers;
  int worker_count;
};

int hostcopy_default_threads(int cpus) {
  int threads = cpus / 2 - 1; /* one is left for the caller */
  if (threads < 1) {
    return 1;
  }
  return threads < MAX_DEFAULT_THREADS ? threads : MAX_DEFAULT_THREADS;
}

static struct slot *slot_of(const struct hostcopy *engine, uint64_t block) {
  return &engine->slots[block % (uint64_t)engine->options.window_blocks];
}

static int64_t monotonic_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Returns when a wait that begins now should stop spinning. An engine with one worker has no CPU to spare. */
static int64_t end_of_spinning(const struct hostcopy *engine) {
  return engine->options.threads > 1 ? monotonic_ns() + SPIN_NS : 0;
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

static void wait_for_offer(struct hostcopy *engine) {
  for (int64_t deadline = end_of_spinning(engine); spin_until(deadline);) {
    if (sem_trywait(&engine->offers) == 0) {
      return;
    }
  }

  while (sem_wait(&engine->offers) != 0) {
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
  struct hostcopy *engine = argument;
  pthread_setname_np(pthread_self(), "gorun-copy");

  for (wait_for_offer(engine); !engine->is_closing; wait_for_offer(engine)) {
    struct slot *slot = slot_of(engine, engine->taken++);
    copy_on_host(slot);
    slot->worker_done = true;
  }
  return NULL;
}

/* The workers take no signals, so that the program's own threads receive them. */
static CUresult start_workers(struct hostcopy *engine) {
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);

  while (engine->worker_count < engine->options.threads &&
         pthread_create(&engine->workers[engine->worker_count], NULL, work, engine) == 0) {
    engine->worker_count++;
  }

  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return engine->worker_count > 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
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
    result = driver->cuEventCreate(&engine->slots[i].device_done, CU_EVENT_DISABLE_TIMING);
  }
  return result;
}

static void destroy_window(struct hostcopy *engine) {
  for (int i = 0; i < engine->options.window_blocks && engine->slots[i].device_done; i++) {
    engine->driver->cuEventDestroy_v2(engine->slots[i].device_done);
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
      .workers = calloc((size_t)options.threads, sizeof(pthread_t)),
  };
  sem_init(&engine->offers, 0, 0);
  if (!engine->slots || !engine->workers) {
    hostcopy_close(engine, false);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  for (int i = 0; i < options.window_blocks; i++) {
    engine->slots[i] = (struct slot){0};
  }

  CUresult result = create_window(engine);
  if (result == CUDA_SUCCESS) {
    result = start_workers(engine);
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
  for (int i = 0; i < engine->worker_count; i++) {
    sem_post(&engine->offers);
  }
  for (int i = 0; i < engine->worker_count; i++) {
    pthread_join(engine->workers[i], NULL);
  }

  if (has_context) {
    destroy_window(engine);
  }
  sem_destroy(&engine->offers);
  free(engine->workers);
  free(engine->slots);
  free(engine);
}

CUresult hostcopy_use_context(const struct hostcopy *engine) {
  return engine->driver->cuCtxSetCurrent(engine->context);
}

static CUresult start_on_device(struct hostcopy *engine, struct slot *slot) {
  const struct cuda_driver *driver = engine->driver;
  struct hostcopy_transfer block = slot->block;
  void *pinned = block.is_pinned ? block.host : slot->window;

  CUresult result = block.to_device ? driver->cuMemcpyHtoDAsync_v2(block.device, pinned, block.bytes, engine->stream)
                                    : driver->cuMemcpyDtoHAsync_v2(pinned, block.device, block.bytes, engine->stream);
  return result == CUDA_SUCCESS ? driver->cuEventRecord(slot->device_done, engine->stream) : result;
}

static CUresult start_stage(struct hostcopy *engine, struct slot *slot, bool is_on_device) {
  if (is_on_device) {
    return start_on_device(engine, slot);
  }

  slot->worker_done = false;
  engine->offered++;
  sem_post(&engine->offers);
  return CUDA_SUCCESS;
}

/* Returns CUDA_ERROR_NOT_READY while the stage is in progress. */
static CUresult query_stage(const struct hostcopy *engine, const struct slot *slot, bool is_on_device) {
  if (is_on_device) {
    return engine->driver->cuEventQuery(slot->device_done);
  }
  return slot->worker_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult start_second_stages(struct hostcopy *engine) {
  while (engine->in_second_stage < engine->submitted) {
    struct slot *slot = slot_of(engine, engine->in_second_stage);
    CUresult result = query_stage(engine, slot, !engine->to_device);
    if (result == CUDA_SUCCESS) {
      result = start_stage(engine, slot, engine->to_device);
    }
    if (result != CUDA_SUCCESS) {
      return result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
    }
    engine->in_second_stage++;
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
  int64_t spin_deadline = end_of_spinning(engine);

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

static CUresult submit_block(struct hostcopy *engine, struct hostcopy_transfer block) {
  bool turns_round = block.to_device != engine->to_device;
  CUresult result = advance_until(engine, turns_round ? 0 : (uint64_t)engine->options.window_blocks - 1);
  if (result != CUDA_SUCCESS) {
    return result;
  }

  struct slot *slot = slot_of(engine, engine->submitted);
  slot->block = block;
  engine->to_device = block.to_device;
  result = start_stage(engine, slot, !block.to_device);
  if (result != CUDA_SUCCESS) {
    return abandon(engine, result);
  }

  engine->submitted++;
  return CUDA_SUCCESS;
}

CUresult hostcopy_submit(struct hostcopy *engine, struct hostcopy_transfer transfer) {
  size_t block_bytes = engine->options.block_bytes;

  for (size_t offset = 0; offset < transfer.bytes; offset += block_bytes) {
    struct hostcopy_transfer block = transfer;
    block.device += offset;
    block.host = (char *)transfer.host + offset;
    block.bytes = transfer.bytes - offset < block_bytes ? transfer.bytes - offset : block_bytes;

    CUresult result = submit_block(engine, block);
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
