#include "background.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"

#include "settings.h"

enum {
  MAX_THREADS = 2
};

static atomic_bool exiting;
static _Atomic(struct background *) threads[MAX_THREADS];

static void wait_for(struct background *thread, int64_t ns) {
  if (ns < 10 * MILLISECONDS) { /* short sleeps must not follow the wall clock, which may be set back */
    sleep_ns(ns);
    return;
  }
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  ns += until.tv_nsec;
  sem_timedwait(&thread->wake, &(struct timespec){until.tv_sec + ns / SECONDS, ns % SECONDS});
}

static void *run(void *argument) {
  struct background *thread = argument;
  pthread_setname_np(pthread_self(), thread->name);
  for (bool first = true;; first = false) {
    thread->ticking = true;
    if (exiting) {
      break;
    }
    if (first) {
      relax_capture();
    }
    int64_t pause = thread->tick();
    thread->ticking = false;
    wait_for(thread, pause);
  }
  thread->ticking = false;
  return NULL;
}

/* Registered after the driver's own exit handlers, and so run before them. */
static void stop_all(void) {
  exiting = true;
  int64_t give_up = now_ns() + SECONDS;
  for (int i = 0; i < MAX_THREADS; i++) {
    for (struct background *thread = threads[i];
         thread && thread->owner == getpid() && thread->ticking && now_ns() < give_up;) {
      sleep_ns(100 * MICROSECONDS);
    }
  }
}

bool background_start(struct background *thread) {
  int self = getpid();
  if (atomic_exchange(&thread->owner, self) == self) {
    return true;
  }
  for (int i = 0; i < MAX_THREADS; i++) {
    struct background *found = NULL;
    if (atomic_compare_exchange_strong(&threads[i], &found, thread) || found == thread) {
      break;
    }
  }
  atexit(stop_all);
  sem_init(&thread->wake, 0, 0);
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t id;
  int error = pthread_create(&id, NULL, run, thread);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  if (!error) {
    return pthread_detach(id) == 0;
  }
  say(LOG_ERROR, "cannot start the thread %s: %s; raise `ulimit -u`", thread->name, strerror(error));
  thread->owner = 0;
  return false;
}

void background_wake(struct background *thread) {
  sem_post(&thread->wake);
}
