/* The driver's own allocations, which cannot move: small ones, managed memory, arrays and explicit pools. They are
 * recorded only so that they can be reported, in core/swapped.h. */
#ifndef GORUN_SWAP_FIXED_H
#define GORUN_SWAP_FIXED_H

#include "../core/gpu.h"

/* `key` is the allocation's address, or an array's handle. Its owner is null if it outlives its context. */
void fixed_add(uint64_t key, CUdevice device, uint64_t bytes, CUcontext owner);

/* Returns false if there is no such allocation. */
bool fixed_remove(uint64_t key);

void fixed_forget_context(CUcontext context);

#endif
