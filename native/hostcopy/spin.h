/* Waits that spin before they sleep, since waking takes longer than copying a block does. They never yield: on a busy
 * machine that would cost a whole time slice. */
#ifndef GORUN_HOSTCOPY_SPIN_H
#define GORUN_HOSTCOPY_SPIN_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define SPIN_NS 500000
#define SPIN_POLL_INTERVAL_NS 20000

static inline int64_t spin_clock_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Returns when a wait that begins now should stop spinning. With only one worker there is no CPU to spare. */
static inline int64_t spin_deadline(int workers) {
  return workers > 1 ? spin_clock_ns() + SPIN_NS : 0;
}

/* Spins for a moment, and leaves the core to its other hardware thread. Returns false once the time is up. */
static inline bool spin_until(int64_t deadline) {
#ifdef __x86_64__
  for (int i = 0; i < 16; i++) {
    __builtin_ia32_pause();
  }
#endif
  return spin_clock_ns() < deadline;
}

/* Waits for a moment: by spinning before the deadline, and by sleeping after it. */
static inline void spin_or_sleep(int64_t deadline) {
  if (!spin_until(deadline)) {
    nanosleep(&(struct timespec){.tv_nsec = SPIN_POLL_INTERVAL_NS}, NULL);
  }
}

#endif
