#include "gpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "changes.h"
#include "fork.h"
#include "lock.h"
#include "log.h"

/* An entry is written under the lock, and read without it after is_identified is set. Only its limits change later. */
static struct lock gpus_lock = LOCK_INITIALIZER(LOCK_GPUS);
static struct gpu gpus[MAX_GPUS];
static atomic_bool is_identified[MAX_GPUS];
static atomic_bool has_declined_changes;

/* The child identifies each GPU again, and so joins the job with a slot of its own. */
static void forget_gpus(void) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    is_identified[device] = false;
  }
  lock_reset(&gpus_lock);
}
AFTER_FORK(forget_gpus)

/* Threads that race both initialise NVML, which it allows. */
bool gpu_nvml_is_available(void) {
  enum nvml_state {
    NOT_TRIED,
    AVAILABLE,
    UNAVAILABLE,
  };

  static _Atomic(enum nvml_state) state;

  if (state == NOT_TRIED) {
    bool started = dlopen("libnvidia-ml.so.1", RTLD_LAZY) && REAL_NVML(nvmlInit_v2) == NVML_SUCCESS;
    state = started ? AVAILABLE : UNAVAILABLE;
  }
  return state == AVAILABLE;
}

nvmlDevice_t gpu_nvml_handle_of_uuid(const char *uuid) {
  nvmlDevice_t handle;
  if (!gpu_nvml_is_available() || REAL_NVML(nvmlDeviceGetHandleByUUID, uuid, &handle) != NVML_SUCCESS) {
    return NULL;
  }
  return handle;
}

/* Returns the number that CUDA_VISIBLE_DEVICES lists for the device, or else its ordinal. */
static unsigned visible_index_of(CUdevice device) {
  const char *entry = getenv("CUDA_VISIBLE_DEVICES");
  for (int skipped = 0; entry && skipped < device; skipped++) {
    const char *comma = strchr(entry, ',');
    entry = comma ? comma + 1 : NULL;
  }

  unsigned index;
  if (entry && sscanf(entry, "%u", &index) == 1) {
    return index;
  }
  return (unsigned)device;
}

/* A MIG instance's own index counts within its GPU, so it goes by that GPU's. */
unsigned gpu_nvml_index(nvmlDevice_t handle, unsigned fallback) {
  nvmlDevice_t parent;
  if (handle && REAL_NVML(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, handle, &parent) == NVML_SUCCESS) {
    handle = parent;
  }

  unsigned index;
  return handle && REAL_NVML(nvmlDeviceGetIndex, handle, &index) == NVML_SUCCESS ? index : fallback;
}

/* Numbered variables follow NVML's index, which CUDA_VISIBLE_DEVICES does not change. */
static struct limits limits_of(const struct gpu *gpu) {
  if (!config_get()->has_device_limits) {
    return config_get()->default_limits;
  }
  return config_limits_of(gpu_nvml_index(gpu_nvml_handle(gpu), visible_index_of(gpu->device)));
}

/* The driver says so only in the name, as in "NVIDIA A100-SXM4-40GB MIG 1g.5gb". */
static bool is_mig_instance(CUdevice device) {
  char name[256] = "";
  REAL(cuDeviceGetName, name, sizeof name, device);
  return strstr(name, " MIG ") != NULL;
}

/* Writes a UUID as NVML does: GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx. */
static void format_uuid(char *text, const char *prefix, const CUuuid *uuid) {
  text += sprintf(text, "%s", prefix);
  for (size_t i = 0; i < sizeof uuid->bytes; i++) {
    bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += sprintf(text, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid->bytes[i]);
  }
}

bool gpu_read_uuid(CUdevice device, char uuid[GPU_UUID_BYTES]) {
  CUuuid bytes;
  if (REAL(cuDeviceGetUuid_v2, &bytes, device) != CUDA_SUCCESS) {
    return false;
  }

  format_uuid(uuid, is_mig_instance(device) ? "MIG" : "GPU", &bytes);
  return true;
}

/* Fills the device's entry, unless there are no limits or the driver does not know the device. */
static __attribute__((noinline)) CUresult identify(CUdevice device) {
  struct gpu gpu = {.device = device};
  if (!changes_have_any_limit() || has_declined_changes || !gpu_read_uuid(device, gpu.uuid)) {
    return CUDA_SUCCESS;
  }

  gpu.configured = limits_of(&gpu);

  lock_acquire(&gpus_lock);
  if (!is_identified[device]) {
    gpu.limits = changes_apply(gpu.configured);
    gpus[device] = gpu;
    is_identified[device] = job_attach_gpu(device, gpus[device].uuid, &gpus[device].shared);
  }
  lock_release(&gpus_lock);

  /* A job that started with no limit must not fail because one could not be added. */
  if (!is_identified[device]) {
    has_declined_changes = !config_has_any_limit();
    return has_declined_changes ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
  }

  log_message(LOG_INFO, "device %d is %s: memory limit %llu bytes, compute limit %d%% (0 is none)", device, gpu.uuid,
              (unsigned long long)gpu.limits.memory_bytes, gpu.limits.compute_percent);
  return CUDA_SUCCESS;
}

CUresult gpu_find(CUdevice device, const struct gpu **gpu) {
  *gpu = NULL;
  if (device < 0) {
    return CUDA_SUCCESS;
  }
  if (device >= MAX_GPUS) {
    return CUDA_ERROR_INVALID_DEVICE;
  }

  if (!is_identified[device]) {
    CUresult result = identify(device);
    if (!is_identified[device]) {
      return result;
    }
  }

  const struct gpu *found = &gpus[device];
  if (gpu_has_memory_limit(found) || gpu_has_compute_limit(found)) {
    *gpu = found;
  }
  return CUDA_SUCCESS;
}

const struct gpu *gpu_apply_changes(CUdevice device) {
  struct gpu *gpu = NULL;

  lock_acquire(&gpus_lock);
  if (is_identified[device]) {
    gpu = &gpus[device];
    struct limits limits = changes_apply(gpu->configured);
    gpu->limits.memory_bytes = limits.memory_bytes;
    gpu->limits.compute_percent = limits.compute_percent;
  }
  lock_release(&gpus_lock);
  return gpu;
}

const struct gpu *gpu_get(CUdevice device) {
  return &gpus[device];
}
