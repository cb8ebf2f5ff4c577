/* Pinned host memory. Nothing is really pinned: the driver only remembers the ranges, to answer questions about them.
 */
#ifndef GORUN_CPUDRIVER_PINNED_H
#define GORUN_CPUDRIVER_PINNED_H

#include "region.h"

/* Needs the driver lock. */
bool pinned_find(CUdeviceptr address, struct region *region);

/* Forgets the ranges of a context, and frees those that the driver allocated. Needs the driver lock. */
void pinned_release_all(CUcontext context);

#endif
