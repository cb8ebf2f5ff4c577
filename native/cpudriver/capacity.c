#include "capacity.h"

#include "device.h"
#include "lock.h"
#include "machine.h"
#include "sharing.h"

/* Two requests that do not fit together both step back, each for a different time, and try again. The tries are
 * bounded because the other process may have been stopped in the middle of its request. */
enum {
  CONTENDED_TRIES = 100,
  BACK_OFF_STEP_US = 20,
  BACK_OFF_STEPS = 16,
};

/* What this process uses of devices that are not shared, by physical index. */
static uint64_t private_bytes[MACHINE_MAX_DEVICES];

static uint64_t free_bytes_beside(uint64_t used_bytes) {
  return used_bytes < device_memory_bytes() ? device_memory_bytes() - used_bytes : 0;
}

/* Returns what all processes hold or are asking for. Dead ones count too, unless `only_live`, which is slower. */
static uint64_t shared_demand(int physical, bool only_live) {
  uint64_t total = 0;
  for (int slot = 0; slot < device_file_slot_count(&sharing_file); slot++) {
    /* In this order, since a granted request is added to used_bytes before it is withdrawn. */
    uint64_t bytes = sharing_use(slot, physical)->requested_bytes;
    bytes += sharing_use(slot, physical)->used_bytes;

    if (bytes && (!only_live || device_file_is_alive(&sharing_file, slot))) {
      total += bytes;
    }
  }
  return total;
}

/* A request is published before the others' are read, so of two that race, at least one sees both. */
static bool try_take_shared(int physical, uint64_t bytes) {
  struct device_use *own = sharing_use(sharing_file.own_slot, physical);
  own->requested_bytes = bytes;

  uint64_t capacity = device_memory_bytes();
  bool fits = shared_demand(physical, false) <= capacity || shared_demand(physical, true) <= capacity;
  if (fits) {
    own->used_bytes += bytes;
  }

  own->requested_bytes = 0;
  return fits;
}

static CUresult take_shared(int physical, uint64_t bytes) {
  if (bytes > device_memory_bytes()) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  for (int tries = 0; tries < CONTENDED_TRIES; tries++) {
    if (try_take_shared(physical, bytes)) {
      return CUDA_SUCCESS;
    }
    if (bytes > free_bytes_beside(device_file_used_bytes(&sharing_file, physical))) {
      break;
    }
    usleep(BACK_OFF_STEP_US * (unsigned)((sharing_file.own_slot + tries) % BACK_OFF_STEPS));
  }
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult capacity_take(CUdevice device, uint64_t bytes) {
  int physical = device_physical_index(device);
  if (sharing_is_on()) {
    return bytes ? take_shared(physical, bytes) : CUDA_SUCCESS;
  }

  if (bytes > free_bytes_beside(private_bytes[physical])) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  private_bytes[physical] += bytes;
  return CUDA_SUCCESS;
}

void capacity_return(CUdevice device, uint64_t bytes) {
  int physical = device_physical_index(device);
  if (!sharing_is_on()) {
    private_bytes[physical] -= bytes;
    return;
  }

  /* A forked child may free what it inherited, which is counted for its parent. */
  struct device_use *own = sharing_use(sharing_file.own_slot, physical);
  own->used_bytes = own->used_bytes > bytes ? own->used_bytes - bytes : 0;
}

uint64_t capacity_free_bytes(CUdevice device) {
  int physical = device_physical_index(device);
  return free_bytes_beside(sharing_is_on() ? device_file_used_bytes(&sharing_file, physical) : private_bytes[physical]);
}

uint64_t gorunCpuDeviceUsage(int physical) {
  if (physical < 0 || physical >= MACHINE_MAX_DEVICES) {
    return 0;
  }

  driver_lock();
  uint64_t bytes = private_bytes[physical];
  driver_unlock();
  return bytes;
}
