/* Which process has an engine, as a GPU decides it: those that have work take turns, in slices of a fixed length, and
 * one that runs out of work loses the rest of its slice. So a process that waits for the device after each short step
 * waits out a whole slice of every busy neighbour each time.
 *
 * These are pure functions. Times are in microseconds. */
#ifndef GORUN_CPUDRIVER_SLICE_H
#define GORUN_CPUDRIVER_SLICE_H

#include <stdbool.h>
#include <stdint.h>

enum {
  SLICE_US = 2000,
  SLICE_NO_OWNER = -1,
};

struct slice {
  int owner; /* a slot, or SLICE_NO_OWNER while the engine is idle */
  int64_t start_us;
};

/* For each slot, the time until which it has work for the engine. */
struct claims {
  const int64_t *end_us;
  int count;
};

/* Returns when a slice that has an owner ends, or ended. */
int64_t slice_end_us(struct slice slice, struct claims claims);

/* Returns false if the slice is the right one for now. Otherwise gives the one that follows it, which may itself be
 * over by now. */
bool slice_next(struct slice slice, struct claims claims, int64_t now_us, struct slice *next);

#endif
