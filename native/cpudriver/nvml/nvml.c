/* A libnvidia-ml.so.1 with the calls that interposers make, so that they load over the CPU driver.
 * Like the driver, it sees the calling process alone. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "../../cuda/nvml_functions.h"
#include "../machine.h"

NVML_FUNCTIONS(NVML_EXPORT)

/* A handle is the physical index plus one. */
static int index_of(nvmlDevice_t device) {
  return (int)(uintptr_t)device - 1;
}

static nvmlReturn_t check(nvmlDevice_t device) {
  return index_of(device) >= 0 && index_of(device) < machine_devices() ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

static uint64_t used(nvmlDevice_t device) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!driver) {
    return 0;
  }
  __typeof__(&gorunCpuDeviceUsage) usage = dlsym(driver, "gorunCpuDeviceUsage");
  uint64_t bytes = usage ? usage(index_of(device)) : 0;
  dlclose(driver);
  return bytes;
}

nvmlReturn_t nvmlInit_v2(void) {
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
  return NVML_SUCCESS;
}

__attribute__((visibility("default"))) const char *nvmlErrorString(nvmlReturn_t result) {
  return result == NVML_SUCCESS ? "Success" : "Not available on the gorun CPU driver";
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
  *count = (unsigned)machine_devices();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
  *device = (nvmlDevice_t)((uintptr_t)index + 1);
  return check(*device);
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index) {
  *index = (unsigned)index_of(device);
  return check(device);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
  if (snprintf(uuid, size, UUID_FORMAT, index_of(device)) >= (int)size) {
    return NVML_ERROR_INSUFFICIENT_SIZE;
  }
  return check(device);
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
  char own[96];
  for (unsigned i = 0; nvmlDeviceGetHandleByIndex_v2(i, device) == NVML_SUCCESS; i++) {
    if (nvmlDeviceGetUUID(*device, own, sizeof own) == NVML_SUCCESS && !strcmp(own, uuid)) {
      return NVML_SUCCESS;
    }
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
  memory->total = machine_capacity();
  memory->used = used(device);
  memory->free = memory->total - memory->used;
  return check(device);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
  nvmlMemory_t v1;
  nvmlReturn_t result = nvmlDeviceGetMemoryInfo(device, &v1);
  *memory = (nvmlMemory_v2_t){memory->version, v1.total, 0, v1.free, v1.used};
  return result;
}

/* GORUN_CPU_NVML_PID stands for a container, where NVML knows a process by another number: the
 * number to report, or 0 to list no process at all. */
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *processes) {
  nvmlProcessInfo_t self = {(unsigned)machine_setting("GORUN_CPU_NVML_PID", (uint64_t)getpid()), used(device), ~0u,
                            ~0u};
  unsigned room = *count;
  *count = self.pid && self.usedGpuMemory;
  if (*count > room) {
    return NVML_ERROR_INSUFFICIENT_SIZE;
  }
  if (*count) {
    *processes = self;
  }
  return check(device);
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples,
                                             unsigned *count, unsigned long long since) {
  *count = 0;
  return NVML_ERROR_NOT_SUPPORTED;
}

/* Older names, which interposers still look up. */
NVML_EXPORT(nvmlDeviceGetComputeRunningProcesses, (nvmlDevice_t, unsigned *, nvmlProcessInfo_v1_t *))

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *count,
                                                  nvmlProcessInfo_v1_t *processes) {
  nvmlProcessInfo_t self;
  nvmlReturn_t result = nvmlDeviceGetComputeRunningProcesses_v3(device, count, &self);
  if (result == NVML_SUCCESS && *count) {
    *processes = (nvmlProcessInfo_v1_t){self.pid, self.usedGpuMemory};
  }
  return result;
}

#define OLDER_NAME(older, newer) extern __typeof__(newer) older __attribute__((alias(#newer), visibility("default")));
OLDER_NAME(nvmlInit, nvmlInit_v2)
OLDER_NAME(nvmlDeviceGetCount, nvmlDeviceGetCount_v2)
OLDER_NAME(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2)
OLDER_NAME(nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3)
