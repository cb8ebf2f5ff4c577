/* Initialisation, devices, their capacity, and contexts. */
#include <stdio.h>
#include <string.h>

#include "driver.h"

/* A real context takes device memory, and interposers must count it. */
#define CONTEXT_BYTES (8u << 20)

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
  int physical;
  uint64_t used;
  struct CUctx_st primary;
} devices[MAX_DEVICES];

static atomic_int device_count;
static uint64_t capacity;
static CUcontext created_contexts;
static __thread __attribute__((tls_model("initial-exec"))) CUcontext current;

static void add_device(int physical) {
  int ordinal = device_count;
  devices[ordinal].physical = physical;
  devices[ordinal].primary.device = ordinal;
  device_count = ordinal + 1;
}

/* As on a GPU, the list ends at its first entry that names no device. */
static void add_visible(const char *list, int physical_count) {
  while (device_count < physical_count) {
    size_t length = strcspn(list, ",");
    int match = -1;
    for (int physical = 0; physical < physical_count; physical++) {
      char index[16], uuid[48];
      snprintf(index, sizeof index, "%d", physical);
      snprintf(uuid, sizeof uuid, UUID_FORMAT, physical);
      if ((length == strlen(index) && !strncmp(list, index, length)) ||
          (length == strlen(uuid) && !strncmp(list, uuid, length))) {
        match = physical;
      }
    }
    if (match < 0) {
      return;
    }
    add_device(match);
    if (!list[length]) {
      return;
    }
    list += length + 1;
  }
}

static void lock_driver(void) {
  pthread_mutex_lock(&driver_lock);
}

static void unlock_driver(void) {
  pthread_mutex_unlock(&driver_lock);
}

static void discover(void) {
  pthread_atfork(lock_driver, unlock_driver, unlock_driver);
  capacity = machine_capacity();
  int count = machine_devices();
  if (!capacity || !count) {
    fprintf(stderr, "gorun CPU driver: GORUN_CPU_DEVICES must be 1 to %d, and GORUN_CPU_MEMORY a number of bytes\n",
            MAX_DEVICES);
    return;
  }
  /* Otherwise CUDA_VISIBLE_DEVICES is about real GPUs, and may be how the user hid them. */
  const char *visible = getenv("GORUN_CPU_DEVICES") ? getenv("CUDA_VISIBLE_DEVICES") : NULL;
  if (visible) {
    add_visible(visible, count);
  }
  for (int physical = 0; !visible && physical < count; physical++) {
    add_device(physical);
  }
}

CUresult cuInit(unsigned flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (flags) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  pthread_once(&once, discover);
  return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult check_device(CUdevice device) {
  if (!device_count) {
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  return device >= 0 && device < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
  TRY(check_device(0));
  *count = device_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  snprintf(name, (size_t)size, "gorun CPU driver");
  return check_device(device);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  TRY(check_device(device));
  memcpy(uuid->bytes, UUID_PREFIX_BYTES, 15);
  uuid->bytes[15] = (char)devices[device].physical;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    *value = 4;
    break;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    *value = 1024;
    break;
  default:
    *value = 0; /* the feature is absent */
  }
  return check_device(device);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  *bytes = capacity;
  return check_device(device);
}

CUresult take_capacity(CUdevice device, uint64_t bytes) {
  if (bytes > capacity - devices[device].used) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  devices[device].used += bytes;
  return CUDA_SUCCESS;
}

void return_capacity(CUdevice device, uint64_t bytes) {
  devices[device].used -= bytes;
}

uint64_t gorunCpuDeviceUsage(int physical) {
  uint64_t used = 0;
  lock_driver();
  for (int i = 0; i < device_count; i++) {
    if (devices[i].physical == physical) {
      used = devices[i].used;
    }
  }
  unlock_driver();
  return used;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total) {
  CUcontext context;
  TRY(current_context(&context));
  if (free_bytes) {
    *free_bytes = capacity - gorunCpuDeviceUsage(devices[context->device].physical);
  }
  if (total) {
    *total = capacity;
  }
  return CUDA_SUCCESS;
}

CUresult current_context(CUcontext *context) {
  *context = current;
  return current && current->active ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

/* Needs driver_lock. */
static CUresult activate(CUcontext context) {
  if (!context->active) {
    TRY(take_capacity(context->device, CONTEXT_BYTES));
  }
  context->active = true;
  return CUDA_SUCCESS;
}

static void deactivate(CUcontext context) {
  drain_context(context, false);
  lock_driver();
  if (context->active) {
    free_memory_of(context);
    return_capacity(context->device, CONTEXT_BYTES);
  }
  context->active = false;
  unlock_driver();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  TRY(check_device(device));
  *context = &devices[device].primary;
  lock_driver();
  CUresult result = activate(*context);
  (*context)->retained += result == CUDA_SUCCESS;
  unlock_driver();
  return result;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  TRY(check_device(device));
  CUcontext context = &devices[device].primary;
  lock_driver();
  int retained = context->retained;
  context->retained -= retained > 0;
  unlock_driver();
  if (retained == 1) {
    deactivate(context);
  }
  return retained ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  TRY(check_device(device));
  deactivate(&devices[device].primary);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  TRY(check_device(device));
  *flags = 0;
  *active = devices[device].primary.active;
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
  TRY(check_device(device));
  CUcontext created = calloc(1, sizeof *created);
  if (!created) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  created->device = device;
  lock_driver();
  created->next = created_contexts;
  created_contexts = created;
  CUresult result = activate(created);
  unlock_driver();
  if (result == CUDA_SUCCESS) {
    current = *context = created;
  }
  return result;
}

/* The later forms' parameters divide hardware that a CPU lacks. */
CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *params, int count, unsigned flags, CUdevice device) {
  return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *params, unsigned flags, CUdevice device) {
  return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  if (!context || !context->active) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  deactivate(context);
  if (current == context) {
    current = NULL;
  }
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return check_device(0);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = current;
  return check_device(0);
}

CUresult cuCtxGetDevice(CUdevice *device) {
  CUcontext context;
  TRY(current_context(&context));
  *device = context->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  CUcontext context;
  TRY(current_context(&context));
  drain_context(context, false);
  release_pools();
  return CUDA_SUCCESS;
}
