/* The devices on which this process swaps, and their contexts. */
#ifndef GORUN_SWAP_DEVICES_H
#define GORUN_SWAP_DEVICES_H

#include "../core/gpu.h"

/* It never changes once it has been found. */
struct swap_device {
  CUdevice device;
  char uuid[GPU_UUID_BYTES];
  bool is_shared;                 /* other processes can use it */
  bool has_virtual_memory;        /* without which nothing on it can move */
  CUmemAllocationProp properties; /* of the chunks behind a plain allocation */
  int64_t total_bytes;
  int64_t chunk_bytes;    /* the most of a plain allocation that moves as one */
  int64_t headroom_bytes; /* kept free for what the driver allocates on its own, such as a kernel's code */
};

/* Returns a device's record, and makes it on first use. Returns null if the driver does not know the device. */
const struct swap_device *swap_device_find(CUdevice device);

/* Returns a device's record, or null if swap_device_find has not made one. */
const struct swap_device *swap_device_get(CUdevice device);

/* Records a context, unless it is known. Returns false if it was. */
bool swap_contexts_add(CUcontext context, CUdevice device);

/* No context is destroyed between these two. They may be nested, and many threads may be between them. */
void swap_contexts_hold(void);
void swap_contexts_release(void);

/* These two surround a call that may destroy a context. `destroyed` is null if it did not. */
void swap_contexts_begin_destroy(void);
void swap_contexts_end_destroy(CUcontext destroyed);

/* Returns one of a device's contexts, or null. The caller holds the contexts. */
CUcontext swap_context_of(CUdevice device);

bool swap_device_has_context(CUdevice device);

/* Waits for the work of every context on these devices, which are one bit each. No capture may be in progress. */
void swap_contexts_synchronize(uint32_t devices);

/* Returns the memory that the driver has free on a device, or -1 if there is neither a context nor NVML to ask. */
int64_t swap_device_free_bytes(CUdevice device);

#endif
