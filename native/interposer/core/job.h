/* This process's membership of its job: the processes that name the same CUDA_DEVICE_MEMORY_SHARED_CACHE, and so
 * share one region and one set of limits. */
#ifndef GORUN_JOB_H
#define GORUN_JOB_H

#include "region.h"

/* The job's region. Other files only read this struct, and only after job_join or job_view_gpu has succeeded. */
extern __attribute__((visibility("hidden"))) struct region job_region;

/* Takes a slot in the region, unless this process has one. Returns false, with the reason logged, if it cannot. */
bool job_join(void);

/* Returns the job's record of a GPU without taking a slot, for a process that only reads, such as nvidia-smi.
 * Returns null, with the reason logged, on failure. */
struct shared_gpu *job_view_gpu(const char *uuid);

/* Clears the memory counted for the job's processes that have died. */
void job_reap(void);

#endif
