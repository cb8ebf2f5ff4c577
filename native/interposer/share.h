/* The job's share of a GPU's time, as a debt that all of its processes add to and wait out together. */
#ifndef GORUN_SHARE_H
#define GORUN_SHARE_H

#include "gpu.h"

/* Says whether this process has work in flight on the GPU now, and charges for in_flight_ns of it
 * since the last report. Time is split among all the processes in flight: those of every job on the
 * shared clock, or else those of this job. Only the sampling thread calls it. */
void share_report(const struct gpu *gpu, bool busy, int64_t in_flight_ns, int64_t now);

/* Since when the job's launches on the GPU have been held for its debt, or 0 if they are not. */
int64_t share_held_since(const struct gpu *gpu, int64_t now);
/* The GPU time that the job could use before it is held. */
int64_t share_credit(const struct gpu *gpu, int64_t now);
/* Looks for work of the job's, other than this process's on this GPU, that may be waiting for a
 * launch of ours: it is on a held GPU, was seen in flight after `seen_after`, and has been so without
 * a break for a quarter of the hold. Work that is merely long ends before that, once the hold is old
 * enough. Returns when the oldest such work began, or 0. */
int64_t share_stuck_peer(const struct gpu *gpu, int64_t seen_after, int64_t now);
bool share_own_busy(const struct gpu *gpu, int64_t now);

#endif
