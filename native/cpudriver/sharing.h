/* This process's place among those that share devices through GORUN_CPU_DEVICE_DIR. */
#ifndef GORUN_CPUDRIVER_SHARING_H
#define GORUN_CPUDRIVER_SHARING_H

#include "shared/device_file.h"

/* Only cuInit and a forked child change it, before any other thread can use a device. */
extern struct device_file sharing_file;

static inline bool sharing_is_on(void) {
  return sharing_file.table != NULL;
}

/* Joins the shared devices, if the environment names any. Returns false, and says why, if it cannot. Call it once. */
bool sharing_start(void);

/* Returns what a slot has of a physical device. Sharing must be on. */
static inline struct device_use *sharing_use(int slot, int physical) {
  return &sharing_file.table->slots[slot].devices[physical];
}

#endif
