/* This process's membership of its job: the processes that name the same CUDA_DEVICE_MEMORY_SHARED_CACHE, and so
 * share one region and one set of limits.
 *
 * The region may be removed or truncated while the job runs. So each member keeps its own figures privately too, and
 * checks the file a few times a second. It then moves to the new file, and writes them there. Nobody is given memory
 * until every member has moved. */
#ifndef GORUN_JOB_H
#define GORUN_JOB_H

#include "region.h"

/* The job's region. Other files only read this struct, and only after job_join or job_view_gpu has succeeded. */
extern __attribute__((visibility("hidden"))) struct region job_region;

/* Where a GPU's record is in the region. It changes if the region is replaced. */
typedef _Atomic(struct shared_gpu *) job_gpu_link;

/* Takes a slot in the region, unless this process has one. Returns false, with the reason logged, if it cannot. */
bool job_join(void);

/* Records this process's settings as the job's, unless it has members, whose settings then stand. Joining does this. */
void job_share_settings(void);

/* Joins the job, points *link at the record of a device's GPU, and keeps it there. uuid and link must last as long as
 * the process. Returns false, with the reason logged, on failure. */
bool job_attach_gpu(int device, const char *uuid, job_gpu_link *link);

/* Adds bytes to what this process has on an attached device, or subtracts them if negative. */
void job_count_memory(int device, int64_t bytes);

/* Returns what this process has on a device. */
uint64_t job_own_memory(int device);

/* Reports whether the region is known to show every member. It is one comparison. */
bool job_shows_every_member(void);

/* Waits until it does, which after a repair may take a moment. Returns false, with the reason logged, on timeout. */
bool job_await_members(void);

/* Returns the job's record of a GPU without taking a slot, for a process that only reads, such as nvidia-smi.
 * Returns null, with the reason logged, on failure. */
struct shared_gpu *job_view_gpu(const char *uuid);

/* Clears the memory counted for the job's processes that have died. */
void job_reap(void);

#endif
