/* The memory that graphs allocate. As on a GPU, a device reserves it when a graph is launched, shares it among
 * graphs, and keeps it until cuDeviceGraphMemTrim. */
#ifndef GORUN_CPUDRIVER_GRAPH_MEMORY_H
#define GORUN_CPUDRIVER_GRAPH_MEMORY_H

#include "api.h"

/* Adds an allocating node to the graph that a resolved stream is capturing. */
CUresult graph_memory_capture_allocation(CUstream stream, CUdeviceptr *pointer, uint64_t bytes);

/* Adds a freeing node. The pointer must come from an allocating node of the same graph. */
CUresult graph_memory_capture_free(CUstream stream, CUdeviceptr pointer);

/* Grows the device's graph memory to the most that this graph has allocated at any one time. */
CUresult graph_memory_reserve(CUgraph graph);

#endif
