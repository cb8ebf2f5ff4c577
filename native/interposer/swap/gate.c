#include "gate.h"

#include <string.h>
#include <sys/queue.h>

#include "../compute/captures.h"
#include "../core/arithmetic.h"
#include "../core/background.h"
#include "../core/clock.h"
#include "../core/fork.h"
#include "../core/lock.h"
#include "table.h"

#define EXIT_CHECK_SECONDS 1

/* A synchronisation that has lasted this long is inside the driver, where a new capture no longer disturbs it. */
#define SYNCHRONIZING_TIMEOUT (1 * SECONDS)
#define SYNCHRONIZING_POLL_INTERVAL (100 * MICROSECONDS)

/* A thread that is blocked here. It lives on that thread's stack. */
struct waiter {
  struct room_request *request; /* null for a call */
  int64_t since;
  bool is_answered;
  CUresult result;
  TAILQ_ENTRY(waiter) link;
};

atomic_bool gate_is_open = true;
atomic_bool gate_was_used;
atomic_int gate_calls_inside;

/* The lock guards all of these. */
static struct lock gate_lock = LOCK_INITIALIZER(LOCK_SWAP_GATE);
static pthread_cond_t answered = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, waiter) waiters = TAILQ_HEAD_INITIALIZER(waiters);
static int64_t reserved_bytes[MAX_GPUS];
static int threads_synchronizing;
static bool drain_is_undisturbed;
static bool is_drained;

static void reset_gate(void) {
  gate_is_open = true;
  gate_calls_inside = 0;
  TAILQ_INIT(&waiters);
  memset(reserved_bytes, 0, sizeof reserved_bytes);
  threads_synchronizing = 0;
  is_drained = false;

  pthread_cond_init(&answered, NULL);
  lock_reset(&gate_lock);
}
AFTER_FORK(reset_gate)

static void disturb_drain_locked(void) {
  drain_is_undisturbed = false;
  is_drained = false;
}

/* A call is counted as inside on its behalf, so it runs even if the gate closes before its thread wakes. */
static void answer_locked(struct waiter *waiter, CUresult result) {
  if (result == CUDA_SUCCESS && waiter->request) {
    waiter->request->reserved_bytes = waiter->request->bytes;
    reserved_bytes[waiter->request->device] += waiter->request->bytes;
  }
  if (result == CUDA_SUCCESS && !waiter->request) {
    gate_calls_inside++;
    disturb_drain_locked();
  }

  TAILQ_REMOVE(&waiters, waiter, link);
  waiter->result = result;
  waiter->is_answered = true;
  pthread_cond_broadcast(&answered);
}

/* The swapper answers within its timeout, unless the process is exiting and it has stopped. */
static CUresult wait_locked(struct room_request *request) {
  struct waiter waiter = {.request = request, .since = now_ns()};
  TAILQ_INSERT_TAIL(&waiters, &waiter, link);
  swap_table_wake();

  while (!waiter.is_answered) {
    if (background_is_exiting()) {
      answer_locked(&waiter, CUDA_ERROR_DEINITIALIZED);
      break;
    }

    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += EXIT_CHECK_SECONDS;
    pthread_cond_timedwait(&answered, &gate_lock.mutex, &deadline);
  }
  return waiter.result;
}

/* A capture keeps the process from draining, so its calls go on until it has ended. */
CUresult gate_enter_slowly(void) {
  CUresult result = CUDA_SUCCESS;

  lock_acquire(&gate_lock);
  if (!gate_is_open && (is_drained || !captures_are_active())) {
    gate_calls_inside--;
    result = wait_locked(NULL);
  } else {
    disturb_drain_locked();
  }
  lock_release(&gate_lock);
  return result;
}

CUresult gate_await_room(struct room_request *request) {
  lock_acquire(&gate_lock);
  CUresult result = wait_locked(request);
  lock_release(&gate_lock);
  return result;
}

void gate_use_room(struct room_request *request, int64_t bytes) {
  int64_t used_bytes = min_i64(bytes, request->reserved_bytes);
  request->reserved_bytes -= used_bytes;

  lock_acquire(&gate_lock);
  reserved_bytes[request->device] -= used_bytes;
  lock_release(&gate_lock);
}

void gate_return_room(struct room_request *request) {
  gate_use_room(request, request->reserved_bytes);
  swap_table_wake();
}

bool gate_begin_synchronizing(void) {
  lock_acquire(&gate_lock);
  bool may_synchronize = !captures_are_active();
  threads_synchronizing += may_synchronize;
  lock_release(&gate_lock);
  return may_synchronize;
}

void gate_end_synchronizing(void) {
  lock_acquire(&gate_lock);
  threads_synchronizing--;
  lock_release(&gate_lock);
}

static bool is_anyone_synchronizing(void) {
  lock_acquire(&gate_lock);
  bool is_anyone = threads_synchronizing != 0;
  lock_release(&gate_lock);
  return is_anyone;
}

void gate_await_synchronizing(void) {
  int64_t deadline = now_ns() + SYNCHRONIZING_TIMEOUT;
  while (is_anyone_synchronizing() && now_ns() < deadline) {
    sleep_ns(SYNCHRONIZING_POLL_INTERVAL);
  }
}

void gate_observe(struct gate_state *state) {
  *state = (struct gate_state){0};

  lock_acquire(&gate_lock);
  state->has_worked = atomic_exchange(&gate_was_used, false) || (!is_drained && gate_calls_inside != 0);
  state->is_drained = is_drained;
  state->waiting_since = TAILQ_EMPTY(&waiters) ? 0 : TAILQ_FIRST(&waiters)->since;
  memcpy(state->reserved_bytes, reserved_bytes, sizeof reserved_bytes);

  for (const struct waiter *waiter = TAILQ_FIRST(&waiters); waiter; waiter = TAILQ_NEXT(waiter, link)) {
    if (!waiter->request) {
      state->has_waiting_call = true;
    } else if (state->request[waiter->request->device].bytes == 0) {
      state->request[waiter->request->device] = *waiter->request;
    }
  }
  lock_release(&gate_lock);
}

/* Returns the oldest request for a device, or the oldest call if that is NO_DEVICE, or null. */
static struct waiter *oldest_locked(CUdevice device) {
  for (struct waiter *waiter = TAILQ_FIRST(&waiters); waiter; waiter = TAILQ_NEXT(waiter, link)) {
    if ((waiter->request ? waiter->request->device : NO_DEVICE) == device) {
      return waiter;
    }
  }
  return NULL;
}

void gate_set_open(bool is_open) {
  lock_acquire(&gate_lock);
  gate_is_open = is_open;
  if (is_open) {
    disturb_drain_locked();
    for (struct waiter *call = oldest_locked(NO_DEVICE); call; call = oldest_locked(NO_DEVICE)) {
      answer_locked(call, CUDA_SUCCESS);
    }
  }
  lock_release(&gate_lock);
}

void gate_admit_one(void) {
  gate_answer_request(NO_DEVICE, CUDA_SUCCESS, false);
}

void gate_answer_request(CUdevice device, CUresult result, bool is_all) {
  lock_acquire(&gate_lock);
  struct waiter *waiter = oldest_locked(device);
  if (waiter && waiter->request) {
    waiter->request->is_all = is_all;
  }
  if (waiter) {
    answer_locked(waiter, result);
  }
  lock_release(&gate_lock);
}

void gate_refuse_all(CUresult error) {
  lock_acquire(&gate_lock);
  while (!TAILQ_EMPTY(&waiters)) {
    answer_locked(TAILQ_FIRST(&waiters), error);
  }
  lock_release(&gate_lock);
}

static enum drain_status drain_status_locked(void) {
  if (gate_is_open || is_drained) {
    return DRAIN_NOT_NEEDED;
  }
  return gate_calls_inside != 0 || captures_are_active() ? DRAIN_BLOCKED : DRAIN_BEGUN;
}

enum drain_status gate_begin_drain(void) {
  lock_acquire(&gate_lock);
  enum drain_status status = drain_status_locked();
  if (status == DRAIN_BEGUN) {
    drain_is_undisturbed = true;
    threads_synchronizing++;
  }
  lock_release(&gate_lock);
  return status;
}

void gate_end_drain(void) {
  lock_acquire(&gate_lock);
  is_drained = drain_is_undisturbed;
  threads_synchronizing--;
  lock_release(&gate_lock);
}
