/* The virtual-memory API. Physical memory is a memfd, which lives until it is both released and unmapped. */
#ifndef GORUN_CPUDRIVER_VIRTUAL_MEMORY_H
#define GORUN_CPUDRIVER_VIRTUAL_MEMORY_H

#include "region.h"

/* Find the mapping, or the whole reserved range, that includes an address. They need the driver lock. */
bool virtual_memory_find(CUdeviceptr address, struct region *region);
bool virtual_memory_find_reservation(CUdeviceptr address, struct region *region);

#endif
