/* A libnvidia-ml.so.1 with the calls that interposers make, so that they load over the CPU driver.
 * Like the driver, it sees only the calling process. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "../../cuda/nvml_functions.h"
#include "../machine.h"

NVML_FUNCTIONS(NVML_EXPORT)

/* NVML's value for the MIG instance of a process that is in none. */
#define NO_INSTANCE (~0u)

/* A handle is the physical index plus one, so that none is null. */
static nvmlDevice_t handle_of(unsigned index) {
  return (nvmlDevice_t)((uintptr_t)index + 1);
}

static int index_of(nvmlDevice_t device) {
  return (int)(uintptr_t)device - 1;
}

static nvmlReturn_t check_handle(nvmlDevice_t device) {
  int index = index_of(device);
  if (index < 0 || index >= machine_device_count()) {
    return NVML_ERROR_INVALID_ARGUMENT;
  }
  return NVML_SUCCESS;
}

/* Asks the CPU driver what this process has allocated on a device. That is nothing if the driver is not loaded. */
static uint64_t process_used_bytes(nvmlDevice_t device) {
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
  *count = (unsigned)machine_device_count();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
  *device = handle_of(index);
  return check_handle(*device);
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index) {
  *index = (unsigned)index_of(device);
  return check_handle(device);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
  int length = snprintf(uuid, size, MACHINE_UUID_FORMAT, index_of(device));
  if (length >= (int)size) {
    return NVML_ERROR_INSUFFICIENT_SIZE;
  }
  return check_handle(device);
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
  int count = machine_device_count();
  for (int index = 0; index < count; index++) {
    char candidate[48];
    snprintf(candidate, sizeof candidate, MACHINE_UUID_FORMAT, index);

    if (strcmp(candidate, uuid) == 0) {
      *device = handle_of((unsigned)index);
      return NVML_SUCCESS;
    }
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
  memory->total = machine_memory_bytes();
  memory->used = process_used_bytes(device);
  memory->free = memory->total - memory->used;
  return check_handle(device);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
  nvmlMemory_t first_form;
  nvmlReturn_t result = nvmlDeviceGetMemoryInfo(device, &first_form);

  memory->total = first_form.total;
  memory->reserved = 0;
  memory->free = first_form.free;
  memory->used = first_form.used;
  return result;
}

/* Lists the calling process, if it has memory on the device. In a container, NVML knows a process by another number.
 * GORUN_CPU_NVML_PID imitates that: it is the number to report, or 0 to list no process at all. */
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *processes) {
  nvmlProcessInfo_t self = {
      .pid = (unsigned)machine_setting("GORUN_CPU_NVML_PID", (uint64_t)getpid()),
      .usedGpuMemory = process_used_bytes(device),
      .gpuInstanceId = NO_INSTANCE,
      .computeInstanceId = NO_INSTANCE,
  };
  bool listed = self.pid && self.usedGpuMemory;

  unsigned room = *count;
  *count = listed ? 1 : 0;
  if (*count > room) {
    return NVML_ERROR_INSUFFICIENT_SIZE;
  }

  if (listed) {
    processes[0] = self;
  }
  return check_handle(device);
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples,
                                             unsigned *count, unsigned long long since) {
  *count = 0;
  return NVML_ERROR_NOT_SUPPORTED;
}

/* The rest are older names, which interposers still look up. */

NVML_EXPORT(nvmlDeviceGetComputeRunningProcesses, (nvmlDevice_t, unsigned *, nvmlProcessInfo_v1_t *))

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *count,
                                                  nvmlProcessInfo_v1_t *processes) {
  nvmlProcessInfo_t self;
  nvmlReturn_t result = nvmlDeviceGetComputeRunningProcesses_v3(device, count, &self);
  if (result == NVML_SUCCESS && *count) {
    processes[0] = (nvmlProcessInfo_v1_t){.pid = self.pid, .usedGpuMemory = self.usedGpuMemory};
  }
  return result;
}

#define OLDER_NAME(older, newer) extern __typeof__(newer) older __attribute__((alias(#newer), visibility("default")));

OLDER_NAME(nvmlInit, nvmlInit_v2)
OLDER_NAME(nvmlDeviceGetCount, nvmlDeviceGetCount_v2)
OLDER_NAME(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2)
OLDER_NAME(nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3)
