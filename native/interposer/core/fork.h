/* Resetting a file's state in a forked child. */
#ifndef GORUN_FORK_H
#define GORUN_FORK_H

#include <pthread.h>

/* Registers `reset` to run in each forked child. A thread that does not exist in the child may have held a lock, so
 * `reset` must call lock_reset and drop, without freeing, the data that the lock guards. */
#define AFTER_FORK(reset)                                             \
  __attribute__((constructor)) static void reset##_after_fork(void) { \
    pthread_atfork(NULL, NULL, reset);                                \
  }

#endif
