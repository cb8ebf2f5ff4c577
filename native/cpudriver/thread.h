/* The driver's own threads. */
#ifndef GORUN_CPUDRIVER_THREAD_H
#define GORUN_CPUDRIVER_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Starts a detached thread with every signal blocked, so that it receives none of the application's. */
static inline bool thread_start(void *(*run)(void *), void *argument) {
  sigset_t all_signals;
  sigset_t previous_mask;
  sigfillset(&all_signals);

  pthread_t thread;
  pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
  int error = pthread_create(&thread, NULL, run, argument);
  pthread_sigmask(SIG_SETMASK, &previous_mask, NULL);
  if (error) {
    return false;
  }

  pthread_detach(thread);
  return true;
}

#endif
