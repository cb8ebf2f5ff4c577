/* A share that is a ceiling. This file reads and writes the job's region, and leaves every decision to policy/budget.h.
 * All of a job's processes spend one budget on each GPU, and pause together. No other tenant can write that region.
 *
 * The caller holds streams_lock. For a tenant without a ceiling, nothing is spent and nothing pauses. */
#ifndef GORUN_SHARE_H
#define GORUN_SHARE_H

#include "tenant.h"

/* Publishes whether this process has work in flight, and spends the busy_ns since the last report. That time is divided
 * among the job's busy processes, which take time slices of the GPU. */
void share_report(const struct tenant *tenant, bool is_busy, int64_t busy_ns, int64_t now);

/* Starts or ends the job's pause as its budget demands. Returns the least that it has yet to last, or 0 if launches may
 * run. */
int64_t share_pause_left(const struct tenant *tenant, int64_t now);

/* Reports whether a pause may begin when a step ends, so that the process should ask again before its next launch. */
bool share_pauses_between_steps(const struct tenant *tenant);

/* Returns the GPU time that the job could use before it is paused. */
int64_t share_remaining(const struct tenant *tenant, int64_t now);

#endif
