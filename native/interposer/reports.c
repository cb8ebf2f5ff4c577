/* What CUDA and NVML say of memory: the cap as the total, and the job's usage against it. */
#include "arithmetic.h"
#include "holdings.h"
#include "ledger.h"

static uint64_t left_of(uint64_t cap, uint64_t used) {
  return used < cap ? cap - used : 0;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total) {
  struct gpu *gpu;
  CUcontext context;
  TRY(current_capped(&gpu, &context));
  TRY(REAL(cuMemGetInfo_v2, free_bytes, total));
  if (!gpu) {
    return CUDA_SUCCESS;
  }
  account_refresh(gpu, false);
  uint64_t cap = gpu->limits.memory;
  if (total) {
    *total = (size_t)smaller((int64_t)*total, (int64_t)cap);
  }
  /* Other tenants may have left less than the cap allows. */
  if (free_bytes) {
    *free_bytes = (size_t)smaller((int64_t)*free_bytes, (int64_t)left_of(cap, ledger_total(gpu->shared)));
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  struct gpu *gpu;
  TRY(REAL(cuDeviceTotalMem_v2, bytes, device));
  TRY(gpu_of(device, &gpu));
  if (is_capped(gpu) && *bytes > gpu->limits.memory) {
    *bytes = gpu->limits.memory;
  }
  return CUDA_SUCCESS;
}

/* A process such as nvidia-smi only looks, so it takes no slot and loads no driver. */
static nvmlReturn_t apply_cap(nvmlReturn_t result, nvmlDevice_t device, nvmlMemory_t *memory, bool *capped) {
  unsigned index = NUMBERED_DEVICES;
  char uuid[96];
  if (settings()->malformed) {
    return NVML_ERROR_UNKNOWN;
  }
  if (result != NVML_SUCCESS) {
    return result;
  }
  REAL_NVML(nvmlDeviceGetIndex, device, &index);
  uint64_t cap = limits_at(index).memory;
  if (!(*capped = cap)) {
    return NVML_SUCCESS;
  }
  if ((result = REAL_NVML(nvmlDeviceGetUUID, device, uuid, sizeof uuid)) != NVML_SUCCESS) {
    return result;
  }
  struct shared_gpu *shared = view_gpu(uuid);
  if (!shared) {
    return NVML_ERROR_UNKNOWN;
  }
  memory->total = (uint64_t)smaller((int64_t)memory->total, (int64_t)cap);
  memory->free = left_of(memory->total, ledger_total(shared));
  memory->used = memory->total - memory->free;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
  return apply_cap(REAL_NVML(nvmlDeviceGetMemoryInfo, device, memory), device, memory, &(bool){false});
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
  nvmlReturn_t result = REAL_NVML(nvmlDeviceGetMemoryInfo_v2, device, memory);
  nvmlMemory_t view = {result == NVML_SUCCESS ? memory->total : 0, 0, 0};
  bool capped = false;
  if ((result = apply_cap(result, device, &view, &capped)) == NVML_SUCCESS && capped) {
    *memory = (nvmlMemory_v2_t){memory->version, view.total, 0, view.free, view.used};
  }
  return result;
}
