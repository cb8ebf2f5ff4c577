/* This process's view of each GPU: which physical one it is, its limits, and its record in the job's region. */
#ifndef GORUN_GPU_H
#define GORUN_GPU_H

#include "config.h"
#include "driver.h"
#include "job.h"

#define MAX_GPUS REGION_GPUS
#define GPU_UUID_BYTES 48

struct gpu {
  CUdevice device;           /* CUDA's ordinal, below MAX_GPUS; per-GPU tables are indexed by it */
  char uuid[GPU_UUID_BYTES]; /* as NVML writes it: "GPU-" or "MIG-", and 36 characters */
  struct limits configured;  /* by the variables */
  struct limits limits;      /* in force; a memory limit may drop below the job's use, but never comes or goes */
  job_gpu_link shared;
};

static inline bool gpu_has_memory_limit(const struct gpu *gpu) {
  return gpu && gpu->limits.memory_bytes != 0;
}

static inline bool gpu_has_compute_limit(const struct gpu *gpu) {
  return gpu && gpu->limits.compute_percent != 0;
}

/* Finds a device's GPU, joining the job on first use, in a forked child too. *gpu lives as long as the process.
 * It is null for a device without limits, and for one that the driver does not know, so that the caller can pass
 * the call on and the driver gives its own error. */
CUresult gpu_find(CUdevice device, const struct gpu **gpu);

/* Returns the GPU of a device that gpu_find has found before. */
const struct gpu *gpu_get(CUdevice device);

/* Brings a device's limits up to date with changes.h. Returns its GPU, or null if gpu_find has not identified it. */
const struct gpu *gpu_apply_changes(CUdevice device);

/* Writes a device's UUID, whether or not it has limits. Returns false if the driver does not know the device. */
bool gpu_read_uuid(CUdevice device, char uuid[GPU_UUID_BYTES]);

/* Returns the index by which numbered variables know one of NVML's devices, or `fallback`. */
unsigned gpu_nvml_index(nvmlDevice_t handle, unsigned fallback);

/* Loads and initialises NVML on first use. Returns false if that failed. */
bool gpu_nvml_is_available(void);

/* Returns NVML's handle of the GPU, loading NVML if need be, or null. */
nvmlDevice_t gpu_nvml_handle_of_uuid(const char *uuid);

static inline nvmlDevice_t gpu_nvml_handle(const struct gpu *gpu) {
  return gpu_nvml_handle_of_uuid(gpu->uuid);
}

#endif
