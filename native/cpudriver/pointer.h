/* Questions about an address. */
#ifndef GORUN_CPUDRIVER_POINTER_H
#define GORUN_CPUDRIVER_POINTER_H

#include <stdbool.h>

#include "api.h"

/* Reports whether an address is in device memory. What the driver does not know is pageable host memory. */
bool pointer_is_on_device(CUdeviceptr address);

#endif
