/* How much of a shared device's time each process has had lately. */
#ifndef GORUN_CPUDRIVER_NVML_UTILISATION_H
#define GORUN_CPUDRIVER_NVML_UTILISATION_H

#include "../shared/device_file.h"

/* Fills `percents`, by slot, with each live process's part of the time since an earlier call, at least 200 ms back
 * where there is one. The first call gives zeroes. */
void utilisation_read(const struct device_file *file, int physical, unsigned percents[DEVICE_FILE_SLOTS]);

#endif
