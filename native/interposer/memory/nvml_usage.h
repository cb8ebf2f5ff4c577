/* The driver's own figure for this process's memory, from NVML's list of processes. */
#ifndef GORUN_NVML_USAGE_H
#define GORUN_NVML_USAGE_H

#include "../core/gpu.h"

/* Finds the PID by which NVML knows this process, which in a container may not be getpid(). It is the one whose usage
 * follows a small allocation of ours up and down again. That needs no lock between processes and no new context. */
bool nvml_find_own_pid(const struct gpu *gpu, unsigned *pid);

/* Reads a process's memory on the GPU: 0 if it is not listed. Returns false if NVML cannot say. */
bool nvml_process_usage(const struct gpu *gpu, unsigned pid, uint64_t *bytes);

#endif
