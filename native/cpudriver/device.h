/* The devices that this process sees. cuInit finds them, and they never change afterwards. */
#ifndef GORUN_CPUDRIVER_DEVICE_H
#define GORUN_CPUDRIVER_DEVICE_H

#include "api.h"

/* Fails before cuInit has succeeded. */
CUresult device_check_initialized(void);

/* Fails before cuInit has succeeded, and for an ordinal that names no device. */
CUresult device_check(CUdevice device);

/* Returns the physical index of a valid device. */
int device_physical_index(CUdevice device);

/* Returns the size of a device's memory. All devices have the same. */
uint64_t device_memory_bytes(void);

/* Returns the speed of each direction of a shared device's link to the host. */
uint64_t device_link_bytes_per_second(void);

#endif
