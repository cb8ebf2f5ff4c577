/* The thread that waits for the process's queued work whenever the gate closes. It is not the swapper, which must go on
 * meanwhile: that work may be a collective, which ends only if the swapper lets another call through. */
#ifndef GORUN_SWAP_DRAINER_H
#define GORUN_SWAP_DRAINER_H

#include <stdbool.h>

/* Starts the thread, unless this process has. Returns false, and logs why, if it cannot. */
bool drainer_start(void);

/* Has it look at the gate at once. */
void drainer_wake(void);

#endif
