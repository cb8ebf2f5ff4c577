/* The library's own threads. They take no signals, never invalidate a stream capture, and stop before the driver is
 * torn down at exit. */
#ifndef GORUN_BACKGROUND_H
#define GORUN_BACKGROUND_H

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A thread that calls `tick` in a loop. Define it statically, with the first two fields set. */
struct background_thread {
  const char *name;      /* as `top -H` shows it; at most 15 characters */
  int64_t (*tick)(void); /* does one round of work, and returns the nanoseconds to sleep */

  atomic_int owner_pid; /* the process that it runs in; a forked child must start its own */
  atomic_bool in_tick;
  sem_t wake;
};

/* Starts the thread, unless this process already has. Returns false, and logs why, if it cannot. */
bool background_start(struct background_thread *thread);

/* Starts a thread that must run until the process ends, and so may not call the driver. Returns false, and logs why, if
 * it cannot. */
bool background_spawn(const char *name, void *(*function)(void *), void *argument);

/* Ends the thread's sleep early, if that is 10 ms or longer. */
void background_wake(struct background_thread *thread);

/* Reports whether the process is exiting, and so these threads have stopped or are about to. */
bool background_is_exiting(void);

#endif
