#ifndef GORUN_FORK_H
#define GORUN_FORK_H

#include <pthread.h>

/* Has reset run in each forked child. A thread that no longer exists there may have held a lock, so
 * reset must make its locks anew and abandon what they guard. */
#define AFTER_FORK(reset)                                             \
  __attribute__((constructor)) static void reset##_after_fork(void) { \
    pthread_atfork(NULL, NULL, reset);                                \
  }

#endif
