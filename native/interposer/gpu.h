/* This process's view of each GPU: which physical one it is, its limits, and its place in the job's region. */
#ifndef GORUN_GPU_H
#define GORUN_GPU_H

#include "../hook/hook.h"
#include "region.h"
#include "settings.h"

enum {
  MAX_GPUS = REGION_GPUS
};

struct gpu {
  CUdevice device;
  char uuid[48];
  struct limits limits;
  struct shared_gpu *shared;
};

extern struct region job_region;

#define TRY(call)              \
  do {                         \
    CUresult tried = (call);   \
    if (tried != CUDA_SUCCESS) \
      return tried;            \
  } while (0)

/* Both join the region on first use, in a forked child too. *gpu is null for a device without
 * limits, and for one that the driver does not know, so that the driver gives its own error. */
CUresult gpu_of(CUdevice device, struct gpu **gpu);
CUresult current_gpu(struct gpu **gpu);
/* For a device that one of those has returned before. */
const struct gpu *known_gpu(CUdevice device);

/* The same GPU as NVML knows it, loading NVML if need be; or null. */
nvmlDevice_t nvml_device_of(const struct gpu *gpu);
struct limits limits_at(unsigned nvml_index);

/* The job's record of a GPU, for a process that only looks; or null, with the reason logged. */
struct shared_gpu *view_gpu(const char *uuid);
void reap_job(void);

#endif
