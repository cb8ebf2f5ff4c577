/* The library's own threads. */
#ifndef GORUN_BACKGROUND_H
#define GORUN_BACKGROUND_H

#include <semaphore.h>

#include "driver_calls.h"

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

#endif
