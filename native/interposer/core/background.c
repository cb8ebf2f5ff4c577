#include "background.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"
#include "driver.h"
#include "log.h"

#define MAX_THREADS 16
#define MIN_WAKEABLE_SLEEP (10 * MILLISECONDS)
#define EXIT_TIMEOUT (1 * SECONDS)
#define EXIT_POLL_INTERVAL (100 * MICROSECONDS)

static atomic_bool is_exiting;
static _Atomic(struct background_thread *) threads[MAX_THREADS];

static void sleep_between_ticks(struct background_thread *thread, int64_t duration) {
  /* sem_timedwait follows the wall clock, which may be set back. Short sleeps cannot afford that. */
  if (duration < MIN_WAKEABLE_SLEEP) {
    sleep_ns(duration);
    return;
  }

  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  int64_t nanoseconds = deadline.tv_nsec + duration;
  deadline.tv_sec += nanoseconds / SECONDS;
  deadline.tv_nsec = nanoseconds % SECONDS;
  sem_timedwait(&thread->wake, &deadline);
}

static void *run(void *argument) {
  struct background_thread *thread = argument;

  /* in_tick is set before is_exiting is read, so either this thread sees the exit or stop_threads waits for it. */
  thread->in_tick = true;
  if (!is_exiting) {
    driver_relax_capture_mode();
  }
  while (!is_exiting) {
    int64_t duration = thread->tick();
    thread->in_tick = false;
    sleep_between_ticks(thread, duration);
    thread->in_tick = true;
  }
  thread->in_tick = false;
  return NULL;
}

/* Waits for the ticks in progress. It is registered after the driver's exit handlers, and so runs before them. */
static void stop_threads(void) {
  is_exiting = true;

  int64_t deadline = now_ns() + EXIT_TIMEOUT;
  for (int i = 0; i < MAX_THREADS; i++) {
    struct background_thread *thread = threads[i];
    if (!thread || thread->owner_pid != getpid()) {
      continue;
    }
    while (thread->in_tick && now_ns() < deadline) {
      sleep_ns(EXIT_POLL_INTERVAL);
    }
  }
}

static void register_for_exit(struct background_thread *thread) {
  for (int i = 0; i < MAX_THREADS; i++) {
    struct background_thread *occupant = NULL;
    if (atomic_compare_exchange_strong(&threads[i], &occupant, thread) || occupant == thread) {
      break;
    }
  }
  atexit(stop_threads);
}

/* The thread has signals blocked, so that the program's own threads receive them. */
bool background_spawn(const char *name, void *(*function)(void *), void *argument) {
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGBUS); /* a blocked fault would be fatal; see truncation.h */
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);

  pthread_t id;
  int error = pthread_create(&id, NULL, function, argument);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);

  if (error) {
    log_message(LOG_ERROR, "cannot start the thread %s: %s; raise `ulimit -u`", name, strerror(error));
    return false;
  }

  pthread_setname_np(id, name);
  pthread_detach(id);
  return true;
}

bool background_start(struct background_thread *thread) {
  int pid = getpid();
  if (atomic_exchange(&thread->owner_pid, pid) == pid) {
    return true;
  }

  register_for_exit(thread);
  sem_init(&thread->wake, 0, 0);

  if (!background_spawn(thread->name, run, thread)) {
    thread->owner_pid = 0;
    return false;
  }
  return true;
}

bool background_is_exiting(void) {
  return is_exiting;
}

void background_wake(struct background_thread *thread) {
  sem_post(&thread->wake);
}
