/* NVTX ranges, which a profiler such as Nsight Systems shows on its timeline. */
#ifndef GORUN_NVTX_RANGES_H
#define GORUN_NVTX_RANGES_H

#include <stdbool.h>

/* Returns false if the library does not load, or lacks the functions. The other two need it to have succeeded. */
bool nvtx_load(const char *path);

/* Opens a range on the calling thread. */
void nvtx_push(const char *name);

/* Closes the calling thread's innermost range. */
void nvtx_pop(void);

#endif
