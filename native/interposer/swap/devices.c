#include "devices.h"

#include <string.h>

#include "../compute/tenant.h"
#include "../core/fork.h"
#include "../core/lock.h"
#include "../core/log.h"
#include "policy/chunking.h"

#define MAX_CONTEXTS 1024

/* The place of gpuDirectRDMACapable in allocFlags. */
#define RDMA_FLAG_INDEX 1

struct known_context {
  CUcontext context; /* null if the entry is free */
  CUdevice device;
};

/* Guards the contexts, and the making of a device's record. */
static struct lock devices_lock = LOCK_INITIALIZER(LOCK_SWAP_DEVICES);
static struct swap_device devices[MAX_GPUS];
static atomic_bool is_found[MAX_GPUS];
static struct known_context contexts[MAX_CONTEXTS];
static int contexts_used;

/* glibc lets readers in ahead of a waiting writer, so holds can nest. */
static pthread_rwlock_t destruction_lock = PTHREAD_RWLOCK_INITIALIZER;

static void forget_devices(void) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    is_found[device] = false;
  }
  contexts_used = 0;
  destruction_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
  lock_reset(&devices_lock);
}
AFTER_FORK(forget_devices)

static bool supports(CUdevice device, CUdevice_attribute feature) {
  int is_supported = 0;
  return REAL(cuDeviceGetAttribute, &is_supported, feature, device) == CUDA_SUCCESS && is_supported;
}

/* A plain allocation can be shared with another process and registered for RDMA, so its chunks must allow both. */
static CUmemAllocationProp properties_of(CUdevice device) {
  CUmemAllocationProp properties = {
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
  };

  if (supports(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)) {
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  }
  properties.allocFlags[RDMA_FLAG_INDEX] =
      supports(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
  return properties;
}

static bool maps_in_pages(const struct swap_device *found) {
  size_t granularity = CHUNK_PAGE_BYTES; /* every GPU's so far, should the driver not say before it has a context */
  REAL(cuMemGetAllocationGranularity, &granularity, &found->properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);

  bool is_supported = supports(found->device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
  return is_supported && granularity != 0 && CHUNK_PAGE_BYTES % granularity == 0;
}

static bool describe(CUdevice device, struct swap_device *found) {
  size_t total_bytes;
  if (!gpu_read_uuid(device, found->uuid) || REAL(cuDeviceTotalMem_v2, &total_bytes, device) != CUDA_SUCCESS) {
    return false;
  }

  found->device = device;
  found->is_shared = tenant_device_is_shared(device);
  found->properties = properties_of(device);
  found->has_virtual_memory = maps_in_pages(found);
  found->total_bytes = (int64_t)total_bytes;
  found->chunk_bytes = chunk_bytes_for(found->total_bytes);
  found->headroom_bytes = headroom_bytes_for(found->total_bytes);
  return true;
}

const struct swap_device *swap_device_get(CUdevice device) {
  return device >= 0 && device < MAX_GPUS && is_found[device] ? &devices[device] : NULL;
}

const struct swap_device *swap_device_find(CUdevice device) {
  struct swap_device found = {0};
  if (device < 0 || device >= MAX_GPUS || is_found[device] || !describe(device, &found)) {
    return swap_device_get(device);
  }

  lock_acquire(&devices_lock);
  bool is_new = !is_found[device];
  if (is_new) {
    devices[device] = found;
    is_found[device] = true;
  }
  lock_release(&devices_lock);

  if (is_new && !found.has_virtual_memory) {
    log_message(LOG_WARNING, "device %d has no virtual memory management, so this job's memory cannot leave it",
                device);
  }
  return &devices[device];
}

static struct known_context *entry_of_locked(CUcontext context) {
  for (int i = 0; i < contexts_used; i++) {
    if (contexts[i].context == context) {
      return &contexts[i];
    }
  }
  return NULL;
}

bool swap_contexts_add(CUcontext context, CUdevice device) {
  lock_acquire(&devices_lock);
  bool is_new = !entry_of_locked(context);
  struct known_context *entry = entry_of_locked(NULL);
  if (is_new && !entry && contexts_used < MAX_CONTEXTS) {
    entry = &contexts[contexts_used++];
  }
  if (is_new && entry) {
    *entry = (struct known_context){.context = context, .device = device};
  }
  lock_release(&devices_lock);
  return is_new;
}

void swap_contexts_hold(void) {
  pthread_rwlock_rdlock(&destruction_lock);
}

void swap_contexts_release(void) {
  pthread_rwlock_unlock(&destruction_lock);
}

void swap_contexts_begin_destroy(void) {
  pthread_rwlock_wrlock(&destruction_lock);
}

void swap_contexts_end_destroy(CUcontext destroyed) {
  lock_acquire(&devices_lock);
  struct known_context *entry = entry_of_locked(destroyed);
  if (entry) {
    entry->context = NULL;
  }
  lock_release(&devices_lock);

  pthread_rwlock_unlock(&destruction_lock);
}

/* Returns the first context from *index on that is on one of these devices, and moves *index past it. */
static CUcontext next_context(int *index, uint32_t device_bits) {
  CUcontext context = NULL;

  lock_acquire(&devices_lock);
  for (; !context && *index < contexts_used; ++*index) {
    if (device_bits >> contexts[*index].device & 1) {
      context = contexts[*index].context;
    }
  }
  lock_release(&devices_lock);
  return context;
}

CUcontext swap_context_of(CUdevice device) {
  int index = 0;
  return next_context(&index, 1U << device);
}

bool swap_device_has_context(CUdevice device) {
  return swap_context_of(device) != NULL;
}

/* A context that has failed runs nothing more, so its error does not matter. */
void swap_contexts_synchronize(uint32_t device_bits) {
  int index = 0;

  swap_contexts_hold();
  for (CUcontext context = next_context(&index, device_bits); context; context = next_context(&index, device_bits)) {
    CUcontext previous = driver_switch_context(context);
    REAL(cuCtxSynchronize);
    driver_switch_context(previous);
  }
  swap_contexts_release();
}

static int64_t free_bytes_in_nvml(CUdevice device) {
  const struct swap_device *found = swap_device_get(device);
  nvmlDevice_t handle = found ? gpu_nvml_handle_of_uuid(found->uuid) : NULL;

  nvmlMemory_t memory;
  return handle && REAL_NVML(nvmlDeviceGetMemoryInfo, handle, &memory) == NVML_SUCCESS ? (int64_t)memory.free : -1;
}

int64_t swap_device_free_bytes(CUdevice device) {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  CUresult result = CUDA_ERROR_INVALID_CONTEXT;

  swap_contexts_hold();
  CUcontext context = swap_context_of(device);
  if (context) {
    CUcontext previous = driver_switch_context(context);
    result = REAL(cuMemGetInfo_v2, &free_bytes, &total_bytes);
    driver_switch_context(previous);
  }
  swap_contexts_release();

  return result == CUDA_SUCCESS ? (int64_t)free_bytes : free_bytes_in_nvml(device);
}
