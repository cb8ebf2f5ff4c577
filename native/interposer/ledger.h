/* The job's memory on each GPU: the sum of what each process has written in its own slot. */
#ifndef GORUN_LEDGER_H
#define GORUN_LEDGER_H

#include "gpu.h"

/* Charges this process if the job stays within its cap. */
bool ledger_reserve(const struct gpu *gpu, uint64_t bytes);
/* Charges (or, if negative, refunds) what has happened already, cap or no cap. */
void ledger_adjust(const struct gpu *gpu, int64_t bytes);
/* What the job's living processes hold. */
uint64_t ledger_total(const struct shared_gpu *shared);

#endif
