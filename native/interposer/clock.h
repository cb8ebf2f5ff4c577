/* Monotonic time, in nanoseconds. */
#ifndef GORUN_CLOCK_H
#define GORUN_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECONDS 1000LL
#define MILLISECONDS (1000 * MICROSECONDS)
#define SECONDS (1000 * MILLISECONDS)

static inline int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * SECONDS + now.tv_nsec;
}

static inline void sleep_ns(int64_t ns) {
  nanosleep(&(struct timespec){ns / SECONDS, ns % SECONDS}, NULL);
}

#endif
