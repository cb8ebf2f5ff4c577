/* Gathering what a status file says. Only the status thread calls these. */
#ifndef GORUN_STATUS_FIGURES_H
#define GORUN_STATUS_FIGURES_H

#include "../core/gpu.h"
#include "record.h"

struct status_file {
  struct status_process process;
  struct status_gpu gpus[MAX_GPUS];
};

/* Fills in who this process is, and forgets the history of any parent. */
void figures_begin(struct status_file *status, int64_t now);

/* Brings the rest up to date. */
void figures_update(struct status_file *status, int64_t now);

/* Returns the device of an entry of status_file.gpus. */
CUdevice figures_device(uint32_t index);

#endif
