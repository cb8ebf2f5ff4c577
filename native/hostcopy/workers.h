/* A pool of threads, of which one runs the pool's task once for each offer. */
#ifndef GORUN_HOSTCOPY_WORKERS_H
#define GORUN_HOSTCOPY_WORKERS_H

struct workers;

/* Starts up to `count` threads. Returns null if it cannot start any. */
struct workers *workers_start(int count, void (*task)(void *argument), void *argument);

/* Ends and frees a pool, which may be null. Every task that was offered must have finished. */
void workers_stop(struct workers *workers);

void workers_offer(struct workers *workers);

#endif
