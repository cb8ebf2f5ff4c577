/* A libnvidia-ml.so.1 with the calls that interposers make, so that they load over the CPU driver.
 * It sees every process of shared devices, and otherwise only the calling one. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "../../cuda/nvml_functions.h"
#include "../machine.h"
#include "../shared/device_file.h"
#include "utilisation.h"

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

static struct device_file shared_devices;

static void open_shared_devices(void) {
  device_file_open(&shared_devices, machine_shared_dir());
}

/* Returns null if devices are not shared, or their file cannot be opened. */
static const struct device_file *shared_file(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!machine_shared_dir()) {
    return NULL;
  }

  pthread_once(&once, open_shared_devices);
  return shared_devices.table ? &shared_devices : NULL;
}

static nvmlProcessInfo_t process_info(unsigned pid, uint64_t bytes) {
  return (nvmlProcessInfo_t){
      .pid = pid,
      .usedGpuMemory = bytes,
      .gpuInstanceId = NO_INSTANCE,
      .computeInstanceId = NO_INSTANCE,
  };
}

/* Lists the processes that have memory on a valid device, in room for DEVICE_FILE_SLOTS. Returns how many. */
static unsigned list_processes(nvmlDevice_t device, nvmlProcessInfo_t *processes) {
  const struct device_file *file = shared_file();
  if (!file) {
    processes[0] = process_info(machine_nvml_pid(), process_used_bytes(device));
    return processes[0].pid && processes[0].usedGpuMemory ? 1 : 0;
  }

  unsigned count = 0;
  for (int slot = 0; slot < device_file_slot_count(file); slot++) {
    uint64_t bytes = device_file_process_bytes(file, slot, index_of(device));
    unsigned pid = file->table->slots[slot].nvml_pid;
    if (pid && bytes) {
      processes[count++] = process_info(pid, bytes);
    }
  }
  return count;
}

nvmlReturn_t nvmlInit_v2(void) {
  return machine_shared_dir() && !shared_file() ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
  return nvmlInit_v2();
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
  if (check_handle(device) != NVML_SUCCESS) {
    return NVML_ERROR_INVALID_ARGUMENT;
  }

  const struct device_file *file = shared_file();
  memory->total = file ? device_file_capacity_bytes(file) : machine_memory_bytes();
  memory->used = file ? device_file_used_bytes(file, index_of(device)) : process_used_bytes(device);
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
  nvmlMemory_t first_form = {0};
  nvmlReturn_t result = nvmlDeviceGetMemoryInfo(device, &first_form);

  memory->total = first_form.total;
  memory->reserved = 0;
  memory->free = first_form.free;
  memory->used = first_form.used;
  return result;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *processes) {
  if (check_handle(device) != NVML_SUCCESS) {
    return NVML_ERROR_INVALID_ARGUMENT;
  }

  nvmlProcessInfo_t found[DEVICE_FILE_SLOTS];
  unsigned room = *count;
  *count = list_processes(device, found);
  if (*count > room) {
    return NVML_ERROR_INSUFFICIENT_SIZE;
  }

  for (unsigned i = 0; i < *count; i++) {
    processes[i] = found[i];
  }
  return NVML_SUCCESS;
}

/* Only a shared device keeps time. As on a GPU, a process that has been idle has no sample. */
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples,
                                             unsigned *count, unsigned long long since) {
  unsigned room = samples ? *count : 0;
  *count = 0;

  const struct device_file *file = shared_file();
  if (!file || check_handle(device) != NVML_SUCCESS) {
    return NVML_ERROR_NOT_SUPPORTED;
  }

  unsigned percents[DEVICE_FILE_SLOTS];
  utilisation_read(file, index_of(device), percents);

  for (int slot = 0; slot < DEVICE_FILE_SLOTS; slot++) {
    if (percents[slot] && ++*count <= room) {
      samples[*count - 1] = (nvmlProcessUtilizationSample_t){
          .pid = file->table->slots[slot].nvml_pid,
          .timeStamp = (unsigned long long)time(NULL) * 1000000,
          .smUtil = percents[slot],
      };
    }
  }

  if (*count == 0) {
    return NVML_ERROR_NOT_FOUND;
  }
  return *count <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

/* The rest are older names, which interposers still look up. */

NVML_EXPORT(nvmlDeviceGetComputeRunningProcesses, (nvmlDevice_t, unsigned *, nvmlProcessInfo_v1_t *))

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *count,
                                                  nvmlProcessInfo_v1_t *processes) {
  nvmlProcessInfo_t found[DEVICE_FILE_SLOTS];
  nvmlReturn_t result = nvmlDeviceGetComputeRunningProcesses_v3(device, count, found);
  for (unsigned i = 0; result == NVML_SUCCESS && i < *count; i++) {
    processes[i] = (nvmlProcessInfo_v1_t){.pid = found[i].pid, .usedGpuMemory = found[i].usedGpuMemory};
  }
  return result;
}

#define OLDER_NAME(older, newer) extern __typeof__(newer) older __attribute__((alias(#newer), visibility("default")));

OLDER_NAME(nvmlInit, nvmlInit_v2)
OLDER_NAME(nvmlDeviceGetCount, nvmlDeviceGetCount_v2)
OLDER_NAME(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2)
OLDER_NAME(nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3)
