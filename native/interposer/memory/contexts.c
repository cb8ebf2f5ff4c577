#include "contexts.h"

#include "../core/fork.h"
#include "../core/lock.h"
#include "../core/log.h"
#include "../swap/lifetime.h"
#include "policy/sizes.h"

static struct lock contexts_locks[MAX_GPUS] = LOCKS_INITIALIZER(MAX_GPUS, LOCK_CONTEXTS);

static void reset_contexts_locks(void) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    lock_reset(&contexts_locks[device]);
  }
}
AFTER_FORK(reset_contexts_locks)

static uint64_t estimate_context_bytes(CUdevice device) {
  int multiprocessors = 0;
  int threads = 0;
  REAL(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  REAL(cuDeviceGetAttribute, &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device);
  return size_of_context(multiprocessors, threads);
}

/* Records a new context, and replaces its estimate with NVML's figure if there is one. */
static void record_context(struct new_allocation *allocation, CUcontext context) {
  allocation->owner = context;
  allocations_add(allocation, HANDLE_CONTEXT, (uintptr_t)context);

  CUcontext previous = driver_switch_context(context);
  cap_start_refreshing(allocation->gpu);
  driver_switch_context(previous);

  cap_refresh(allocation->gpu);
}

CUresult contexts_begin_create(struct pending_context *pending, CUdevice device) {
  if (swap_is_on()) {
    swap_prepare_context(device, estimate_context_bytes(device));
  }

  const struct gpu *gpu;
  RETURN_IF_ERROR(gpu_find(device, &gpu));
  if (!gpu_has_memory_limit(gpu)) {
    return CUDA_SUCCESS;
  }

  uint64_t bytes = estimate_context_bytes(device);
  pending->allocation = (struct new_allocation){.gpu = gpu, .kind = MEMORY_CONTEXT, .bytes = bytes};

  lock_acquire(&contexts_locks[gpu->device]);
  pending->is_new = !pending->is_primary || !driver_primary_context_is_active(device);
  if (pending->is_new && !cap_admit(gpu, MEMORY_CONTEXT, bytes)) {
    lock_release(&contexts_locks[gpu->device]);
    log_message(LOG_WARNING,
                "a context on device %d takes about %llu MiB, which the job's cap of %llu MiB has no room for", device,
                bytes / MIB, gpu->limits.memory_bytes / MIB);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return CUDA_SUCCESS;
}

CUresult contexts_end_create(struct pending_context *pending, CUresult result, const CUcontext *context) {
  if (!pending->allocation.gpu) {
    return result;
  }

  if (pending->is_new && result == CUDA_SUCCESS) {
    record_context(&pending->allocation, *context);
  }
  if (pending->is_new && result != CUDA_SUCCESS) {
    allocations_add(&pending->allocation, HANDLE_CONTEXT, 0);
  }
  lock_release(&contexts_locks[pending->allocation.gpu->device]);
  return result;
}

void contexts_adopt(const struct gpu *gpu, CUcontext context) {
  lock_acquire(&contexts_locks[gpu->device]);
  if (!cap_is_refreshing[gpu->device]) {
    struct new_allocation allocation = {
        .gpu = gpu,
        .kind = MEMORY_CONTEXT,
        .bytes = estimate_context_bytes(gpu->device),
    };
    account_begin_change(gpu);
    account_adjust(gpu, MEMORY_CONTEXT, (int64_t)allocation.bytes);
    record_context(&allocation, context);
  }
  lock_release(&contexts_locks[gpu->device]);
}

void contexts_begin_destroy(const struct gpu *gpu) {
  if (gpu) {
    lock_acquire(&contexts_locks[gpu->device]);
    account_begin_change(gpu);
  }
}

void contexts_end_destroy(const struct gpu *gpu, CUcontext destroyed) {
  if (!gpu) {
    return;
  }

  if (destroyed) {
    allocations_remove_context(destroyed);
  }
  account_end_change(gpu);
  if (destroyed && gpu_has_memory_limit(gpu)) {
    cap_refresh(gpu);
  }
  lock_release(&contexts_locks[gpu->device]);
}
