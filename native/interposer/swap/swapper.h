/* The thread that carries out the plan (policy/plan.h) for this process. It opens and closes the gate, moves memory
 * out and back, and answers the calls and allocations that wait. */
#ifndef GORUN_SWAP_SWAPPER_H
#define GORUN_SWAP_SWAPPER_H

#include "../core/gpu.h"

/* Starts the thread, unless this process has. Returns false, and logs why, if it cannot. */
bool swapper_start(void);

/* Reports whether another job was swapping on one of this process's GPUs, a moment ago. */
bool swapper_has_neighbours(void);

/* Reports whether the process can grow by so much on a device with no thought for its limit on host memory. */
bool swapper_could_swap_out(CUdevice device, int64_t more_bytes);

/* Returns the room that had been made for other jobs' allocations on a device, a moment ago. */
int64_t swapper_reserved_by_others(CUdevice device);

#endif
