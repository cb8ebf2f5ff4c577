/* How often, and for how long, this process's threads have waited for their work on any GPU (policy/steps.h). */
#ifndef GORUN_WAITS_H
#define GORUN_WAITS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* The program's own waits. */
extern _Atomic int64_t waits_count;

/* The time in those, and in the throttle's waits while work is in flight. */
extern _Atomic int64_t waits_total_ns;

/* Whether a wait sends the next launch through the throttle. The sampler sets it. */
extern atomic_bool waits_close_fast_paths;

#pragma GCC visibility pop

/* Counts a wait of the program's own, which ends a step. */
void waits_end_step(void);

#endif
