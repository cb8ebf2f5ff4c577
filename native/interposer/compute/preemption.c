#include "preemption.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../core/background.h"
#include "../core/changes.h"
#include "../core/clock.h"
#include "../core/fork.h"

/* A higher priority wakes the thread when it starts and when it stops, so these are for leases that run out. */
#define SLEEP_WHILE_STOPPED (2 * MILLISECONDS)
#define SLEEP_WHILE_RUNNING (20 * MILLISECONDS)

enum flag {
  FLAG_STOP,
  FLAG_RUN,
};

static struct preemptor {
  /* Set before the thread starts. */
  const struct tenant *tenant;
  atomic_uint *flag;

  /* Changed under streams_lock. */
  atomic_bool is_set_up;      /* or that has failed */
  _Atomic(CUcontext) context; /* the one that can read the flag; null if there is none */
  CUdeviceptr flag_address;   /* in that context */

  struct table table; /* the thread's own */
} preemptors[MAX_GPUS];

/* The child has neither the threads nor their mappings. */
static void forget_preemptors(void) {
  for (struct preemptor *preemptor = preemptors; preemptor < preemptors + MAX_GPUS; preemptor++) {
    if (preemptor->is_set_up || preemptor->flag) {
      table_close_inherited(&preemptor->table);
      memset(preemptor, 0, sizeof *preemptor);
    }
  }
}
AFTER_FORK(forget_preemptors)

static struct preemptor *preemptor_of(const struct tracked_stream *stream) {
  return &preemptors[stream->tenant->device];
}

static void *watch_for_higher_priorities(void *argument) {
  struct preemptor *preemptor = argument;
  const struct tenant *tenant = preemptor->tenant;
  struct table *table = &preemptor->table;
  int64_t preempted_at = 0;
  int64_t checked_at = 0;

  for (;;) {
    int64_t now = now_ns();
    if (table_needs_opening(table, &checked_at, now)) {
      table_open_as_reader(table, tenant->uuid); /* if it fails, the table reads as empty, and so stops nothing */
    }

    table_read(table);
    struct row self = {.tenant = tenant->contender.row.tenant, .priority = changes_priority()};
    bool must_stop = turns_preempt(&self, table_view_of(table), &preempted_at, now) && tenant->allows_preemption;

    *preemptor->flag = must_stop ? FLAG_STOP : FLAG_RUN;
    table_wait(table_ticket_of(table), must_stop ? SLEEP_WHILE_STOPPED : SLEEP_WHILE_RUNNING);
  }
  return NULL;
}

/* The flag's page is ours and not the driver's, so that the thread can outlive any context. */
static bool start_thread(struct preemptor *preemptor, const struct tenant *tenant) {
  size_t bytes = (size_t)getpagesize();
  atomic_uint *flag = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (flag == MAP_FAILED) {
    return false;
  }

  *flag = FLAG_RUN;
  preemptor->flag = flag;
  preemptor->tenant = tenant;

  /* After a fork, copy-on-write could give the thread a page that the GPU does not read. */
  if (madvise(flag, bytes, MADV_DONTFORK) == 0 &&
      background_spawn("gorun-preempt", watch_for_higher_priorities, preemptor)) {
    return true;
  }

  preemptor->flag = NULL;
  munmap(flag, bytes);
  return false;
}

static CUresult map_flag_in_current_context(struct preemptor *preemptor) {
  void *flag = preemptor->flag;
  RETURN_IF_ERROR(REAL(cuMemHostRegister_v2, flag, (size_t)getpagesize(), CU_MEMHOSTREGISTER_DEVICEMAP));
  return REAL(cuMemHostGetDevicePointer_v2, &preemptor->flag_address, flag, 0);
}

/* A primary context is never destroyed without our knowing, as one that stands for a green context can be. */
static void set_up_locked(struct preemptor *preemptor, const struct tenant *tenant) {
  CUcontext primary = driver_active_primary_context(tenant->device);
  if (!primary || (!preemptor->flag && !start_thread(preemptor, tenant))) {
    return;
  }

  CUcontext previous = driver_switch_context(primary);
  if (map_flag_in_current_context(preemptor) == CUDA_SUCCESS) {
    preemptor->context = primary;
  }
  driver_switch_context(previous);
}

bool preemption_prepare(const struct tracked_stream *stream, struct work work) {
  const struct tenant *tenant = stream->tenant;
  if (!tenant->allows_preemption || work.resource != RESOURCE_COMPUTE) {
    return false;
  }

  struct preemptor *preemptor = preemptor_of(stream);
  if (!preemptor->is_set_up) {
    lock_acquire(&streams_lock);
    if (!preemptor->is_set_up) {
      set_up_locked(preemptor, tenant);
      preemptor->is_set_up = true;
    }
    lock_release(&streams_lock);
  }
  return preemptor->context == stream->context;
}

void preemption_add_point(const struct tracked_stream *stream, CUstream handle) {
  struct preemptor *preemptor = preemptor_of(stream);
  CUresult result = REAL(cuStreamWaitValue32_v2, handle, preemptor->flag_address, FLAG_RUN, CU_STREAM_WAIT_VALUE_GEQ);

  /* Drivers before CUDA 11.7 lack the call, and later ones can have it turned off. */
  if (result == CUDA_ERROR_NOT_FOUND || result == CUDA_ERROR_NOT_SUPPORTED) {
    preemptor->context = NULL;
  }
}

bool preemption_has_stopped(const struct tracked_stream *stream) {
  const struct preemptor *preemptor = preemptor_of(stream);
  CUcontext context = preemptor->context;
  return context && context == stream->context && *preemptor->flag == FLAG_STOP;
}

void preemption_forget_context(CUcontext context) {
  for (struct preemptor *preemptor = preemptors; preemptor < preemptors + MAX_GPUS; preemptor++) {
    if (preemptor->context == context) {
      preemptor->context = NULL;
      preemptor->is_set_up = false;
    }
  }
}
