/* How much of each device's memory is in use. Contexts, allocations, pools, graphs and the virtual-memory API all
 * count theirs here, so this is the one place that decides whether memory fits. Every function needs the driver
 * lock, and a valid device. */
#ifndef GORUN_CPUDRIVER_CAPACITY_H
#define GORUN_CPUDRIVER_CAPACITY_H

#include "api.h"

/* The units in which a GPU's driver hands out memory. */
enum {
  CAPACITY_ALIGNMENT_BYTES = 512,
  CAPACITY_PAGE_BYTES = 2 << 20,
};

/* No device has this much memory. Refusing more keeps round_up from overflowing. */
#define CAPACITY_LARGEST_REQUEST (SIZE_MAX / 2)

static inline uint64_t round_up(uint64_t bytes, uint64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/* Counts the bytes as used, or fails with CUDA_ERROR_OUT_OF_MEMORY if they do not fit. */
CUresult capacity_take(CUdevice device, uint64_t bytes);

/* Gives back bytes that capacity_take counted. */
void capacity_return(CUdevice device, uint64_t bytes);

/* Returns the most that capacity_take would grant now. */
uint64_t capacity_free_bytes(CUdevice device);

#endif
