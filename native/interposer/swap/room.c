#include "room.h"

#include "../core/arithmetic.h"
#include "devices.h"
#include "policy/chunking.h"
#include "swapper.h"

/* The extra room doubles with each failure, so this many reach the size of any GPU. */
#define MAX_FAILURES 16

/* Another job can take room before it learns that the room is reserved. So even a call that was granted all that could
 * be had is repeated this many times. */
#define MAX_RACES 3

/* The request that has been granted for this thread's call, if there is one. */
static __thread struct room_request *granted;

void room_note_allocated(uint64_t bytes) {
  atomic_store_explicit(&gate_was_used, true, memory_order_relaxed);
  if (granted) {
    gate_use_room(granted, (int64_t)bytes);
  }
}

static void return_room(struct room_attempt *attempt) {
  if (attempt->has_room) {
    gate_return_room(&attempt->request);
    granted = NULL;
  }
  attempt->has_room = false;
}

static void await_room(struct room_attempt *attempt) {
  attempt->request.bytes = max_i64(attempt->request.bytes, CHUNK_PAGE_BYTES);
  attempt->result = swapper_start() ? gate_await_room(&attempt->request) : CUDA_ERROR_OPERATING_SYSTEM;
  attempt->has_room = attempt->result == CUDA_SUCCESS;
  attempt->is_due = attempt->has_room;
  granted = attempt->has_room ? &attempt->request : NULL;

  if (attempt->request.is_all && attempt->races < MAX_RACES) {
    attempt->request.is_all = false;
    attempt->races++;
  }
}

static int64_t free_bytes_of(CUdevice device) {
  CUstreamCaptureMode mode = driver_relax_capture_mode();
  int64_t free_bytes = swap_device_free_bytes(device);
  driver_restore_capture_mode(mode);
  return free_bytes;
}

static bool has_free_bytes(const struct swap_device *device, int64_t bytes) {
  return free_bytes_of(device->device) >= bytes + device->headroom_bytes + swapper_reserved_by_others(device->device);
}

/* A job that is alone has nobody to make room for it, and so does not ask the driver what is free. */
static bool has_room_already(const struct swap_device *device, int64_t bytes) {
  return swapper_could_swap_out(device->device, bytes) && (!swapper_has_neighbours() || has_free_bytes(device, bytes));
}

void room_first_attempt(struct room_attempt *attempt, CUdevice device, uint64_t bytes) {
  *attempt = (struct room_attempt){.request.device = device, .is_due = true};
  const struct swap_device *found = swap_is_on() && bytes != 0 ? swap_device_find(device) : NULL;
  if (!found) {
    return;
  }

  if (bytes > (uint64_t)found->total_bytes) {
    *attempt = (struct room_attempt){.result = CUDA_ERROR_OUT_OF_MEMORY};
    return;
  }

  /* Without a context the swapper may be unable to tell what is free. */
  attempt->request.bytes = (int64_t)bytes;
  if (swap_device_has_context(device) && !has_room_already(found, attempt->request.bytes)) {
    await_room(attempt);
  }
}

void room_end_attempt(struct room_attempt *attempt) {
  return_room(attempt);
  attempt->is_due = false;
  if (!swap_is_on()) {
    return;
  }

  atomic_store_explicit(&gate_was_used, true, memory_order_relaxed);

  if (attempt->result != CUDA_ERROR_OUT_OF_MEMORY || attempt->request.is_all || attempt->failures == MAX_FAILURES) {
    return;
  }

  CUdevice device = attempt->request.device != NO_DEVICE ? attempt->request.device : driver_current_device();
  const struct swap_device *found = swap_device_find(device);
  if (found) {
    attempt->request.device = device;
    attempt->request.extra_bytes = found->chunk_bytes * ((1LL << attempt->failures) - 1) * 2;
    attempt->failures++;
    await_room(attempt);
  }
}

void room_make_spare(CUdevice device, uint64_t bytes) {
  const struct swap_device *found = swap_device_find(device);
  if (!found || free_bytes_of(device) < 0) {
    return;
  }

  struct room_attempt attempt = {.request.device = device};
  attempt.request.extra_bytes = (int64_t)min_u64(bytes, (uint64_t)found->total_bytes);
  if (has_free_bytes(found, attempt.request.extra_bytes)) {
    return;
  }

  await_room(&attempt);
  return_room(&attempt);
}
