/* The job's share of a GPU's time. This file reads and writes the shared regions, and leaves every decision to
 * policy/. All of a job's processes spend one budget on each GPU, and pause together. */
#ifndef GORUN_SHARE_H
#define GORUN_SHARE_H

#include "../core/gpu.h"

/* Publishes whether this process has work in flight on the GPU, and spends the busy_ns since the last report. That
 * time is divided among the busy processes: those of every job in the node's clock region, or else those of this
 * job. Only the sampler's thread calls it. */
void share_report(const struct gpu *gpu, bool is_busy, int64_t busy_ns, int64_t now);

/* Starts or ends the job's pause as its budget demands. Returns when the pause began, or 0 if launches may run. */
int64_t share_paused_since(const struct gpu *gpu, int64_t now);

/* Returns the GPU time that the job could use before it is paused. */
int64_t share_remaining(const struct gpu *gpu, int64_t now);

/* Reports whether this process has work in flight on the GPU, as of the last sample. */
bool share_is_busy(const struct gpu *gpu, int64_t now);

/* Looks, on every paused GPU, for work of the job's that may be waiting for our next launch on this GPU, where we
 * have been idle since idle_since. Returns when the oldest such work began, or 0 if there is none. */
int64_t share_find_stalled_peer(const struct gpu *gpu, int64_t idle_since, int64_t now);

#endif
