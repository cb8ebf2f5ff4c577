#include "gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct region job_region = {.slot = -1};

/* Guards the region's locks and the filling of `gpus`. No driver or loader call is made under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpu gpus[MAX_GPUS];
static atomic_bool known[MAX_GPUS];

static void take_lock(void) {
  pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
  pthread_mutex_unlock(&lock);
}

/* The child keeps the mapping, but the slot is still its parent's. */
static void leave_slot(void) {
  job_region.slot = -1;
  for (int i = 0; i < MAX_GPUS; i++) {
    known[i] = false;
  }
  drop_lock();
}

static void watch_forks(void) {
  pthread_atfork(take_lock, drop_lock, leave_slot);
}

static bool enter_region(bool (*how)(struct region *, const char *)) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (settings()->malformed) {
    return false;
  }
  pthread_once(&once, watch_forks);
  take_lock();
  bool entered = how(&job_region, settings()->region_path);
  drop_lock();
  return entered;
}

struct shared_gpu *view_gpu(const char *uuid) {
  return enter_region(region_open) ? region_gpu(&job_region, uuid) : NULL;
}

void reap_job(void) {
  take_lock(); /* fcntl locks do not exclude this process's own threads */
  region_reap(&job_region);
  drop_lock();
}

nvmlDevice_t nvml_device_of(const struct gpu *gpu) {
  static atomic_int ready; /* 1 once initialised, -1 if NVML cannot be had */
  if (!ready) {
    ready = dlopen("libnvidia-ml.so.1", RTLD_LAZY) && REAL_NVML(nvmlInit_v2) == NVML_SUCCESS ? 1 : -1;
  }
  nvmlDevice_t device;
  return ready > 0 && REAL_NVML(nvmlDeviceGetHandleByUUID, gpu->uuid, &device) == NVML_SUCCESS ? device : NULL;
}

struct limits limits_at(unsigned nvml_index) {
  return nvml_index < NUMBERED_DEVICES ? settings()->numbered[nvml_index] : settings()->general;
}

/* Numbered variables follow NVML's index, which CUDA_VISIBLE_DEVICES does not change. */
static unsigned nvml_index_of(const struct gpu *gpu) {
  unsigned index;
  nvmlDevice_t device = nvml_device_of(gpu);
  if (device && REAL_NVML(nvmlDeviceGetIndex, device, &index) == NVML_SUCCESS) {
    return index;
  }
  const char *entry = getenv("CUDA_VISIBLE_DEVICES");
  for (int skipped = 0; entry && skipped < gpu->device; skipped++) {
    if ((entry = strchr(entry, ','))) {
      entry++;
    }
  }
  return entry && sscanf(entry, "%u", &index) == 1 ? index : (unsigned)gpu->device;
}

static CUresult identify(CUdevice device) {
  CUuuid uuid;
  if (REAL(cuDeviceGetUuid_v2, &uuid, device) != CUDA_SUCCESS) {
    return CUDA_SUCCESS;
  }
  struct gpu gpu = {.device = device, .uuid = "GPU"};
  for (int i = 0; i < 16; i++) {
    sprintf(gpu.uuid + strlen(gpu.uuid), i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x",
            (unsigned char)uuid.bytes[i]);
  }
  gpu.limits = settings()->has_numbered ? limits_at(nvml_index_of(&gpu)) : settings()->general;
  if (!enter_region(region_join) || !(gpu.shared = region_gpu(&job_region, gpu.uuid))) {
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
  take_lock();
  if (!known[device]) {
    gpus[device] = gpu;
  }
  known[device] = true;
  drop_lock();
  say(LOG_INFO, "device %d is %s: memory limit %llu bytes, compute limit %d%% (0 is none)", device, gpu.uuid,
      (unsigned long long)gpu.limits.memory, gpu.limits.compute);
  return CUDA_SUCCESS;
}

CUresult gpu_of(CUdevice device, struct gpu **gpu) {
  *gpu = NULL;
  if (device < 0) {
    return CUDA_SUCCESS;
  }
  if (device >= MAX_GPUS) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  if (!known[device] && (settings()->limits_memory || settings()->limits_compute)) {
    TRY(identify(device));
  }
  if (known[device] && (gpus[device].limits.memory || gpus[device].limits.compute)) {
    *gpu = &gpus[device];
  }
  return CUDA_SUCCESS;
}

const struct gpu *known_gpu(CUdevice device) {
  return &gpus[device];
}

CUresult current_gpu(struct gpu **gpu) {
  CUdevice device;
  return gpu_of(REAL(cuCtxGetDevice, &device) == CUDA_SUCCESS ? device : -1, gpu);
}

/* Limits that cannot be kept stop CUDA here, before the program has begun its work. */
CUresult cuInit(unsigned flags) {
  if (settings()->malformed) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if ((settings()->limits_memory || settings()->limits_compute) && !enter_region(region_join)) {
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
  return REAL(cuInit, flags);
}
