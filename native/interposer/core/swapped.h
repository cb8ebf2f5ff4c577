/* Where swap has put this process's memory, by device. swap/ writes these, and any thread may read them. */
#ifndef GORUN_SWAPPED_H
#define GORUN_SWAPPED_H

#include "gpu.h"

#pragma GCC visibility push(hidden)

/* In host memory. */
extern _Atomic int64_t swapped_bytes[MAX_GPUS];

/* On the GPU, and able to leave it. */
extern _Atomic int64_t movable_bytes[MAX_GPUS];

/* Allocated on the GPU, and unable to leave it. Contexts, code and graphs' own memory are not included. */
extern _Atomic int64_t fixed_bytes[MAX_GPUS];

/* A switch is likely on one of this process's GPUs. That turns scheduling on, which keeps queues short enough to drain
 * at once. */
extern atomic_bool swap_is_contended;

#pragma GCC visibility pop

#endif
