/* Sharing device memory between processes. The exporter moves an allocation into a file, and the importer maps it. */
#ifndef GORUN_CPUDRIVER_IPC_H
#define GORUN_CPUDRIVER_IPC_H

#include "region.h"

/* Finds imported memory. Needs the driver lock. */
bool ipc_find(CUdeviceptr address, struct region *region);

#endif
