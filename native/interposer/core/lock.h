/* The library's mutexes, and the order in which they are taken.
 *
 * All of them are private to one process. No lock is shared between processes, because any process may be killed or
 * stopped while it holds one. */
#ifndef GORUN_LOCK_H
#define GORUN_LOCK_H

#include <pthread.h>
#include <stdbool.h>

/* THE LOCK ORDER. A thread may take a lock only if every lock that it holds is listed above that one. A build with
 * -DGORUN_CHECK_LOCK_ORDER, which the sanitizer tests use, aborts on any other order.
 *
 * The hold on contexts of swap/devices.h is not a mutex. It comes before every LOCK_SWAP rank. */
enum lock_rank {
  LOCK_CONTEXTS,     /* memory/contexts.c: held while a context of one GPU is created or destroyed */
  LOCK_REFRESH,      /* memory/cap.c: held while one GPU's account is brought up to date */
  LOCK_POOLS,        /* memory/pools.c: one GPU's pools; held across an allocation from one */
  LOCK_POOL_DEVICES, /* memory/pools.c: the device of each pool; never held across a driver call */
  LOCK_GRAPHS,       /* memory/graphs.c: the reservations of graphs */
  LOCK_ALLOCATIONS,  /* memory/allocations.c: the table of allocations */
  LOCK_VIRTUAL,      /* memory/virtual_hooks.c: the tables of handles and mappings */
  LOCK_SWAP_IPC,     /* swap/ipc_server.c: the socket */
  LOCK_SWAP_POOL,    /* swap/pool_cache.c: its blocks */
  LOCK_SWAP_FIXED,   /* swap/fixed.c: the table of allocations that cannot move */
  LOCK_SWAP_CHUNKS,  /* swap/chunks.h: chunks, mappings and allocations; held while memory moves */
  LOCK_SWAP_GATE,    /* swap/gate.c: those that wait */
  LOCK_SWAP_TABLE,   /* swap/table.c: the open file */
  LOCK_SWAP_DEVICES, /* swap/devices.c: the list of contexts */
  LOCK_STREAM_LIST,  /* compute/streams.c: the streams and tenants; held while the sampler queries the driver */
  LOCK_STREAM,       /* compute/streams.h: one stream's queue; held while a marker is recorded */
  LOCK_COSTS,        /* compute/costs.c: the table of estimates; never held across a driver call */
  LOCK_CHANGES,      /* core/changes.c: the file of changed limits */
  LOCK_GPUS,         /* core/gpu.c: the table of GPUs */
  LOCK_JOB,          /* core/job.c: this process's place in the job's region; never held across a driver call */
};

struct lock {
  pthread_mutex_t mutex;
  enum lock_rank rank;
};

#define LOCK_INITIALIZER(lock_rank) {.mutex = PTHREAD_MUTEX_INITIALIZER, .rank = (lock_rank)}

/* Initialises an array with a lock for each GPU. A lock that is held across a driver call that may wait for the GPU
 * must be of this kind: that work may be a collective, whose other half another thread has yet to launch. */
#define LOCKS_INITIALIZER(count, lock_rank) {[0 ...(count) - 1] = LOCK_INITIALIZER(lock_rank)}

#ifdef GORUN_CHECK_LOCK_ORDER
void lock_order_enter(enum lock_rank rank);
void lock_order_leave(enum lock_rank rank);
#else
static inline void lock_order_enter(enum lock_rank rank) {
}

static inline void lock_order_leave(enum lock_rank rank) {
}
#endif

static inline void lock_acquire(struct lock *lock) {
  lock_order_enter(lock->rank);
  pthread_mutex_lock(&lock->mutex);
}

/* Takes the lock only if it is free. */
static inline bool lock_try_acquire(struct lock *lock) {
  if (pthread_mutex_trylock(&lock->mutex) != 0) {
    return false;
  }

  lock_order_enter(lock->rank);
  return true;
}

static inline void lock_release(struct lock *lock) {
  pthread_mutex_unlock(&lock->mutex);
  lock_order_leave(lock->rank);
}

/* Makes the lock free again in a forked child, whoever held it in the parent. */
static inline void lock_reset(struct lock *lock) {
  pthread_mutex_init(&lock->mutex, NULL);
}

#endif
