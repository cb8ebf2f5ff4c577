#include "workers.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "spin.h"

struct workers {
  void (*task)(void *argument);
  void *argument;
  sem_t offers;
  atomic_bool is_stopping;
  int count;
  int started;
  pthread_t threads[];
};

static void wait_for_offer(struct workers *workers) {
  for (int64_t deadline = spin_deadline(workers->count); spin_until(deadline);) {
    if (sem_trywait(&workers->offers) == 0) {
      return;
    }
  }

  while (sem_wait(&workers->offers) != 0) {
    continue;
  }
}

static void *work(void *argument) {
  struct workers *workers = argument;
  pthread_setname_np(pthread_self(), "gorun-copy");

  for (wait_for_offer(workers); !workers->is_stopping; wait_for_offer(workers)) {
    workers->task(workers->argument);
  }
  return NULL;
}

/* The threads take no signals, so that the program's own threads receive them. */
static void start_threads(struct workers *workers) {
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);

  while (workers->started < workers->count &&
         pthread_create(&workers->threads[workers->started], NULL, work, workers) == 0) {
    workers->started++;
  }

  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

struct workers *workers_start(int count, void (*task)(void *argument), void *argument) {
  struct workers *workers = malloc(sizeof *workers + (size_t)count * sizeof(pthread_t));
  if (!workers) {
    return NULL;
  }

  *workers = (struct workers){.task = task, .argument = argument, .count = count};
  sem_init(&workers->offers, 0, 0);

  start_threads(workers);
  if (workers->started == 0) {
    workers_stop(workers);
    return NULL;
  }
  return workers;
}

void workers_stop(struct workers *workers) {
  if (!workers) {
    return;
  }

  workers->is_stopping = true;
  for (int i = 0; i < workers->started; i++) {
    sem_post(&workers->offers);
  }
  for (int i = 0; i < workers->started; i++) {
    pthread_join(workers->threads[i], NULL);
  }

  sem_destroy(&workers->offers);
  free(workers);
}

void workers_offer(struct workers *workers) {
  sem_post(&workers->offers);
}
