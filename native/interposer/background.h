/* The library's own threads, and the clock and sleep that its files share. */
#ifndef GORUN_BACKGROUND_H
#define GORUN_BACKGROUND_H

#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "driver_calls.h"

#define MICROSECONDS 1000LL
#define MILLISECONDS (1000 * MICROSECONDS)
#define SECONDS (1000 * MILLISECONDS)

static inline int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * SECONDS + now.tv_nsec;
}

static inline void sleep_ns(int64_t ns) { nanosleep(&(struct timespec){ns / SECONDS, ns % SECONDS}, NULL); }

static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/* A thread that calls tick, and then sleeps for as long as tick says. It takes no signal, disturbs
 * no stream capture, and stops before the driver is torn down at exit. */
struct background {
  const char *name;
  int64_t (*tick)(void);
  _Atomic int owner; /* the process that it runs in, since a forked child has no thread */
  atomic_bool ticking;
  sem_t wake;
};

/* Starts the thread unless this process has done so. False, with the reason logged, if it cannot. */
bool background_start(struct background *thread);
/* Cuts a long sleep short. */
void background_wake(struct background *thread);

/* Has reset run in each forked child. A thread that no longer exists there may have held a lock, so
 * reset must make its locks anew and abandon what they guard. */
#define AFTER_FORK(reset)                                                                           \
  __attribute__((constructor)) static void reset##_after_fork(void) { pthread_atfork(NULL, NULL, reset); }

#endif
