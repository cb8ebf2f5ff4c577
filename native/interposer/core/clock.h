/* The monotonic clock, which all processes on a node share. Policy code never reads it: it is given the time. */
#ifndef GORUN_CLOCK_H
#define GORUN_CLOCK_H

#include <stdint.h>
#include <time.h>

#include "duration.h"

static inline int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * SECONDS + now.tv_nsec;
}

/* Sleeps for the duration, or until a signal arrives. */
static inline void sleep_ns(int64_t duration) {
  struct timespec request = {.tv_sec = duration / SECONDS, .tv_nsec = duration % SECONDS};
  nanosleep(&request, NULL);
}

#endif
