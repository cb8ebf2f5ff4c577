/* The driver's own figure for this process's memory, from NVML's list of processes. */
#ifndef GORUN_USAGE_H
#define GORUN_USAGE_H

#include "gpu.h"

/* In a container NVML may know us by another PID. Our entry is the one that follows a small
 * allocation of ours up and down again, which needs no lock among processes and no new context. */
bool find_own_entry(const struct gpu *gpu, unsigned *pid);
/* *bytes is 0 if the process is not listed. False if NVML cannot say. */
bool driver_usage(const struct gpu *gpu, unsigned pid, uint64_t *bytes);

#endif
