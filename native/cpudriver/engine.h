/* How a device runs work. Streams, graphs and synchronous copies all run theirs through here, so this is the one
 * place that decides when work gets the device. On a device that is not shared, work starts at once. */
#ifndef GORUN_CPUDRIVER_ENGINE_H
#define GORUN_CPUDRIVER_ENGINE_H

#include <stdbool.h>

#include "sharing.h"
#include "work.h"

/* The parts of engine_run and engine_release for shared devices. */
void engine_run_shared(CUdevice device, const struct work *work);
void engine_release_shared(void);

/* Reports whether work for an idle stream may run inside the call that submits it. That keeps thread wake-ups out of
 * a launch's measured cost. Work that is long, or that may wait, must go to the stream's worker thread. */
static inline bool engine_runs_in_caller(const struct work *work) {
  return !work->kernel->background && (!sharing_is_on() || work->engine == ENGINE_NONE);
}

/* Runs the work to its end on the calling thread. The caller must not hold the driver lock. The thread keeps its claim
 * on the engine afterwards, so that its next piece of work can follow within the same time slice. */
static inline void engine_run(CUdevice device, const struct work *work) {
  if (sharing_is_on()) {
    engine_run_shared(device, work);
    return;
  }
  work->kernel->run(work->threads, work->args);
}

/* Says that the calling thread has run out of work. */
static inline void engine_release(void) {
  if (sharing_is_on()) {
    engine_release_shared();
  }
}

#endif
