#include "capacity.h"

#include "device.h"
#include "lock.h"
#include "machine.h"

/* What this process uses, by physical index. */
static uint64_t used_bytes[MACHINE_MAX_DEVICES];

CUresult capacity_take(CUdevice device, uint64_t bytes) {
  int physical = device_physical_index(device);
  if (bytes > device_memory_bytes() - used_bytes[physical]) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  used_bytes[physical] += bytes;
  return CUDA_SUCCESS;
}

void capacity_return(CUdevice device, uint64_t bytes) {
  used_bytes[device_physical_index(device)] -= bytes;
}

uint64_t capacity_free_bytes(CUdevice device) {
  return device_memory_bytes() - used_bytes[device_physical_index(device)];
}

uint64_t gorunCpuDeviceUsage(int physical) {
  if (physical < 0 || physical >= MACHINE_MAX_DEVICES) {
    return 0;
  }

  driver_lock();
  uint64_t bytes = used_bytes[physical];
  driver_unlock();
  return bytes;
}
