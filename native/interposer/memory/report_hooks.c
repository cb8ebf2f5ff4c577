/* What CUDA and NVML report about memory: the limit as the total, and the job's usage as the used part. A job that
 * swaps also sees as free what the others would give up for it. */
#include "../core/arithmetic.h"
#include "../core/changes.h"
#include "../core/job.h"
#include "../swap/lifetime.h"
#include "contexts.h"

/* NVML_DEVICE_UUID_V2_BUFFER_SIZE */
#define NVML_UUID_SIZE 96

static uint64_t current_total_bytes(void) {
  size_t bytes = 0;
  REAL(cuDeviceTotalMem_v2, &bytes, driver_current_device());
  return bytes;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
  const struct gpu *gpu;
  CUcontext context;
  RETURN_IF_ERROR(contexts_find_current(&gpu, &context));
  RETURN_IF_ERROR(REAL(cuMemGetInfo_v2, free_bytes, total_bytes));

  char uuid[GPU_UUID_BYTES];
  if (swap_is_on() && free_bytes && gpu_read_uuid(driver_current_device(), uuid)) {
    *free_bytes = swap_visible_free_bytes(uuid, *free_bytes, current_total_bytes());
  }
  if (!gpu) {
    return CUDA_SUCCESS;
  }

  cap_refresh(gpu);
  uint64_t limit = gpu->limits.memory_bytes;
  if (total_bytes) {
    *total_bytes = min_u64(*total_bytes, limit);
  }
  if (free_bytes) {
    /* Other jobs may have left less than the limit allows. */
    *free_bytes = min_u64(*free_bytes, subtract_or_zero(limit, ledger_total(gpu->shared)));
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  RETURN_IF_ERROR(REAL(cuDeviceTotalMem_v2, bytes, device));

  const struct gpu *gpu;
  RETURN_IF_ERROR(gpu_find(device, &gpu));
  if (gpu_has_memory_limit(gpu)) {
    *bytes = min_u64(*bytes, gpu->limits.memory_bytes);
  }
  return CUDA_SUCCESS;
}

/* The NVML wrappers serve processes such as nvidia-smi too, so they take no slot and do not load the driver. */

static uint64_t memory_limit_of(nvmlDevice_t device) {
  changes_read();
  return changes_apply(config_limits_of(gpu_nvml_index(device, CONFIG_NUMBERED_DEVICES))).memory_bytes;
}

/* Replaces the device's figures with the job's. */
static nvmlReturn_t show_job_memory(nvmlDevice_t device, uint64_t limit, nvmlMemory_t *memory) {
  char uuid[NVML_UUID_SIZE];
  nvmlReturn_t result = REAL_NVML(nvmlDeviceGetUUID, device, uuid, sizeof uuid);
  if (result != NVML_SUCCESS) {
    return result;
  }

  const struct shared_gpu *shared = job_view_gpu(uuid);
  if (!shared) {
    return NVML_ERROR_UNKNOWN;
  }

  memory->total = min_u64(memory->total, limit);
  memory->used = min_u64(memory->total, ledger_total(shared));
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

/* Moves what other jobs would give up from the used part to the free one. */
static void show_swappable_memory(nvmlDevice_t device, unsigned long long *free_bytes, unsigned long long *used_bytes) {
  char uuid[NVML_UUID_SIZE];
  if (config_get()->swaps && REAL_NVML(nvmlDeviceGetUUID, device, uuid, sizeof uuid) == NVML_SUCCESS) {
    uint64_t usable_bytes = *free_bytes + *used_bytes;
    *free_bytes = swap_visible_free_bytes(uuid, *free_bytes, usable_bytes);
    *used_bytes = usable_bytes - *free_bytes;
  }
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
  if (config_get()->is_malformed) {
    return NVML_ERROR_UNKNOWN;
  }

  nvmlReturn_t result = REAL_NVML(nvmlDeviceGetMemoryInfo, device, memory);
  if (result != NVML_SUCCESS) {
    return result;
  }

  uint64_t limit = memory_limit_of(device);
  if (limit == 0) {
    show_swappable_memory(device, &memory->free, &memory->used);
    return NVML_SUCCESS;
  }
  return show_job_memory(device, limit, memory);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
  if (config_get()->is_malformed) {
    return NVML_ERROR_UNKNOWN;
  }

  nvmlReturn_t result = REAL_NVML(nvmlDeviceGetMemoryInfo_v2, device, memory);
  if (result != NVML_SUCCESS) {
    return result;
  }

  uint64_t limit = memory_limit_of(device);
  if (limit == 0) {
    show_swappable_memory(device, &memory->free, &memory->used);
    return NVML_SUCCESS;
  }

  nvmlMemory_t job = {.total = memory->total};
  result = show_job_memory(device, limit, &job);
  if (result == NVML_SUCCESS) {
    *memory = (nvmlMemory_v2_t){.version = memory->version, .total = job.total, .free = job.free, .used = job.used};
  }
  return result;
}
