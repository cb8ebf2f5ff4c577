/* The job's memory on each GPU: the sum of what each process has written in its own slot of the job's region. */
#ifndef GORUN_LEDGER_H
#define GORUN_LEDGER_H

#include "../core/gpu.h"
#include "../core/job.h"

/* Adds bytes to this process's slot if the job then stays within its limit. Returns false if it would not. */
bool ledger_reserve(const struct gpu *gpu, uint64_t bytes);

/* Adds bytes to this process's slot whatever the limit, or subtracts them if negative. */
static inline void ledger_adjust(const struct gpu *gpu, int64_t bytes) {
  job_count_memory(gpu->device, bytes);
}

/* Returns the memory of the job's living processes. */
uint64_t ledger_total(const struct shared_gpu *shared);

#endif
