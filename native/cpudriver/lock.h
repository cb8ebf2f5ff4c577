/* The driver lock guards contexts, their lists of streams, and every record of memory.
 *
 * Lock order: each stream has a lock of its own, and no thread takes one while it holds the driver lock. Work may run
 * under its stream's lock, but never under the driver lock. The lock in claim.c comes after both. */
#ifndef GORUN_CPUDRIVER_LOCK_H
#define GORUN_CPUDRIVER_LOCK_H

#include <pthread.h>

/* Use it only through the functions below. */
extern pthread_mutex_t driver_mutex;

static inline void driver_lock(void) {
  pthread_mutex_lock(&driver_mutex);
}

static inline void driver_unlock(void) {
  pthread_mutex_unlock(&driver_mutex);
}

/* Makes fork take the lock, so that a child never inherits it from a thread that the child lacks. Call it once. */
void driver_lock_guard_forks(void);

#endif
