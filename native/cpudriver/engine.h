/* How a device runs work. Streams, graphs and synchronous copies all run theirs through here, so this is the one
 * place that decides when work gets the device. A process has its devices to itself, so work starts at once. */
#ifndef GORUN_CPUDRIVER_ENGINE_H
#define GORUN_CPUDRIVER_ENGINE_H

#include <stdbool.h>

#include "work.h"

/* Reports whether work for an idle stream may run inside the call that submits it. That keeps thread wake-ups out of
 * a launch's measured cost. Work that is long, or that may wait, must go to the stream's worker thread. */
static inline bool engine_runs_in_caller(CUdevice device, const struct work *work) {
  return !work->kernel->background;
}

/* Runs the work to its end on the calling thread. The caller must not hold the driver lock. A graph launch is work
 * on ENGINE_NONE that calls this again for each of its nodes. */
static inline void engine_run(CUdevice device, const struct work *work) {
  work->kernel->run(work->threads, work->args);
}

#endif
