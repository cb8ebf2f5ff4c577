#include "device.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "lock.h"
#include "machine.h"
#include "sharing.h"

static int physical_indexes[MACHINE_MAX_DEVICES]; /* by ordinal */
static atomic_int visible_count;
static uint64_t memory_bytes;
static uint64_t link_bytes_per_second;

static void add_device(int physical) {
  int ordinal = visible_count;
  physical_indexes[ordinal] = physical;
  visible_count = ordinal + 1;
}

static bool entry_equals(const char *entry, size_t length, const char *text) {
  return length == strlen(text) && strncmp(entry, text, length) == 0;
}

/* Returns the physical index of the device that an entry of CUDA_VISIBLE_DEVICES names, or -1 if it names none. */
static int find_physical(const char *entry, size_t length, int physical_count) {
  for (int physical = 0; physical < physical_count; physical++) {
    char index[16];
    char uuid[48];
    snprintf(index, sizeof index, "%d", physical);
    snprintf(uuid, sizeof uuid, MACHINE_UUID_FORMAT, physical);

    if (entry_equals(entry, length, index) || entry_equals(entry, length, uuid)) {
      return physical;
    }
  }
  return -1;
}

/* Adds the devices of a comma-separated list. As on a GPU, the list ends at the first entry that names no device. */
static void add_listed_devices(const char *list, int physical_count) {
  while (visible_count < physical_count) {
    size_t length = strcspn(list, ",");
    int physical = find_physical(list, length, physical_count);
    if (physical < 0) {
      return;
    }

    add_device(physical);
    if (list[length] == '\0') {
      return;
    }
    list += length + 1;
  }
}

static void discover_devices(void) {
  driver_lock_guard_forks();

  memory_bytes = machine_memory_bytes();
  int physical_count = machine_device_count();
  if (!memory_bytes || !physical_count) {
    fprintf(stderr, "gorun CPU driver: GORUN_CPU_DEVICES must be 1 to %d, and GORUN_CPU_MEMORY a number of bytes\n",
            MACHINE_MAX_DEVICES);
    return;
  }

  link_bytes_per_second = machine_link_bytes_per_second();
  if (!link_bytes_per_second) {
    fprintf(stderr, "gorun CPU driver: GORUN_CPU_LINK_SPEED must be a number of bytes a second\n");
    return;
  }

  if (!sharing_start()) {
    return;
  }

  /* Without GORUN_CPU_DEVICES, CUDA_VISIBLE_DEVICES refers to real GPUs, and may be how the user hid them. */
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible && getenv("GORUN_CPU_DEVICES")) {
    add_listed_devices(visible, physical_count);
    return;
  }

  for (int physical = 0; physical < physical_count; physical++) {
    add_device(physical);
  }
}

CUresult device_check_initialized(void) {
  return visible_count ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult device_check(CUdevice device) {
  TRY(device_check_initialized());
  if (device < 0 || device >= visible_count) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  return CUDA_SUCCESS;
}

int device_physical_index(CUdevice device) {
  return physical_indexes[device];
}

uint64_t device_memory_bytes(void) {
  return memory_bytes;
}

uint64_t device_link_bytes_per_second(void) {
  return link_bytes_per_second;
}

CUresult cuInit(unsigned flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (flags) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  pthread_once(&once, discover_devices);
  return visible_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
  TRY(device_check_initialized());
  *count = visible_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return device_check(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  snprintf(name, (size_t)size, "gorun CPU driver");
  return device_check(device);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  TRY(device_check(device));

  size_t prefix_length = strlen(MACHINE_UUID_PREFIX);
  memcpy(uuid->bytes, MACHINE_UUID_PREFIX, prefix_length);
  uuid->bytes[prefix_length] = (char)physical_indexes[device];
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    *value = MACHINE_MULTIPROCESSORS;
    break;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    *value = MACHINE_MAX_THREADS_PER_BLOCK;
    break;
  case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
  case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    *value = 1;
    break;
  default:
    *value = 0; /* the feature is absent */
  }
  return device_check(device);
}

/* All devices are the host's memory, so each can reach the others. As on a GPU, a device is not its own peer. */
CUresult cuDeviceCanAccessPeer(int *can_access, CUdevice device, CUdevice peer) {
  TRY(device_check(device));
  TRY(device_check(peer));
  *can_access = device != peer;
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  *bytes = memory_bytes;
  return device_check(device);
}
