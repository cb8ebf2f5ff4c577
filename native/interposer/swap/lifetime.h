/* Starting swap on a context, ending it there, and what the job is told is free. */
#ifndef GORUN_SWAP_LIFETIME_H
#define GORUN_SWAP_LIFETIME_H

#include "../core/gpu.h"

/* Has other jobs make room for a device's first context, which takes about so much. */
void swap_prepare_context(CUdevice device, uint64_t bytes);

/* Follows a call that may have created a context, and returns its result. It reads *context only on success. */
CUresult swap_note_context(CUresult result, const CUcontext *context, CUdevice device);

/* These two surround a call that may destroy a context. `destroyed` is null if it did not. */
void swap_begin_destroy(void);
void swap_end_destroy(CUcontext destroyed);

/* Returns the device of the current context, which is null if there is none. Swap is started on it if need be. */
CUdevice swap_current_device(CUcontext *context);

/* Returns the free memory that this job would have on a GPU if the others gave way, from the driver's figures. */
uint64_t swap_visible_free_bytes(const char *uuid, uint64_t free_bytes, uint64_t total_bytes);

#endif
