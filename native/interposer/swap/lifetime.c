#include "lifetime.h"

#include <stdlib.h>

#include "../core/arithmetic.h"
#include "../core/swapped.h"
#include "allocations.h"
#include "devices.h"
#include "fixed.h"
#include "mover.h"
#include "policy/plan.h"
#include "pool_cache.h"
#include "room.h"
#include "swapper.h"
#include "table.h"

static CUresult prepare_mover(CUdevice device) {
  swap_contexts_hold();
  CUresult result = mover_prepare(device);
  swap_contexts_release();
  return result;
}

/* If the engine cannot be made now, the first move tries again, and says why it fails. */
static bool start_on(CUcontext context, CUdevice device) {
  if (!swap_device_find(device) || !swap_contexts_add(context, device)) {
    return true;
  }
  if (!swapper_start()) {
    return false;
  }

  CUstreamCaptureMode mode = driver_relax_capture_mode();
  WITH_ROOM(device, 0, prepare_mover(device));
  room_make_spare(device, 0);
  driver_restore_capture_mode(mode);
  return true;
}

void swap_prepare_context(CUdevice device, uint64_t bytes) {
  if (swap_device_find(device) && !swap_device_has_context(device)) {
    room_make_spare(device, bytes);
  }
}

CUresult swap_note_context(CUresult result, const CUcontext *context, CUdevice device) {
  if (!swap_is_on() || result != CUDA_SUCCESS) {
    return result;
  }
  return start_on(*context, device) ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

void swap_begin_destroy(void) {
  if (swap_is_on()) {
    swap_contexts_begin_destroy();
  }
}

void swap_end_destroy(CUcontext destroyed) {
  if (!swap_is_on()) {
    return;
  }

  if (destroyed) {
    mover_forget_context(destroyed);
    pool_cache_forget_context(destroyed);
    swap_allocations_forget_context(destroyed);
    fixed_forget_context(destroyed);
  }
  swap_contexts_end_destroy(destroyed);
}

/* A context that was made past our hooks is a primary one, or a green one, whose work counts as the primary's. */
static void adopt_primary_context(CUdevice device) {
  CUcontext primary;
  if (driver_primary_context_is_active(device) && REAL(cuDevicePrimaryCtxRetain, &primary, device) == CUDA_SUCCESS) {
    start_on(primary, device);
    REAL(cuDevicePrimaryCtxRelease_v2, device);
  }
}

CUdevice swap_current_device(CUcontext *context) {
  *context = NULL;
  CUdevice device = driver_current_device();
  if (device == NO_DEVICE || device >= MAX_GPUS || REAL(cuCtxGetCurrent, context) != CUDA_SUCCESS) {
    return NO_DEVICE;
  }

  if (!swap_device_has_context(device)) {
    adopt_primary_context(device);
  }
  return device;
}

uint64_t swap_visible_free_bytes(const char *uuid, uint64_t free_bytes, uint64_t total_bytes) {
  struct swap_snapshot *snapshot = malloc(sizeof *snapshot);
  if (!snapshot) {
    return free_bytes;
  }

  uint64_t gpu = swap_table_gpu_key(uuid);
  int64_t bytes = (int64_t)free_bytes;
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    const struct swap_device *own = swap_device_get(device);
    bytes -= own && swap_table_gpu_key(own->uuid) == gpu ? swapped_bytes[device] : 0;
  }

  swap_table_read(snapshot);
  bytes = swap_free_bytes_for(swap_table_view(snapshot, NULL, 0), swap_table_job_key(), gpu, bytes);
  free(snapshot);
  return min_u64((uint64_t)bytes, total_bytes);
}
