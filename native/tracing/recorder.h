/* The C side of package tracing. A process has one recorder, as it has one CUPTI. */
#ifndef GORUN_RECORDER_H
#define GORUN_RECORDER_H

#include <stdbool.h>
#include <stddef.h>

#include "../cuda/activity.h"

/* Each source has a shelf of its own, because CUPTI reports late and would otherwise find no room. */
enum {
  SHELF_SPANS,
  SHELF_CALLS,
  SHELF_WORK,
  SHELVES
};

/* recorder.c. Opening drops what was recorded before; nothing may be reporting then. */
bool recorder_open(size_t capacity);
void recorder_close(void);
void recorder_add(const struct activity *activity);
/* *offered counts those that found no room too. */
const struct activity *recorder_shelf(int shelf, size_t *kept, size_t *offered);
/* Does nothing if the driver is not gorun's. */
void record_cpu_driver(bool on);
/* The caller frees the result, which is null if the name is not C++'s or there is no C++ library. */
char *demangle(const char *name);

/* cupti.c. Each returns null, or the reason for its failure. */
const char *cupti_load(const char *path);
const char *cupti_start(void);
const char *cupti_stop(size_t *dropped);

/* nvtx.c */
bool nvtx_load(const char *path);
void nvtx_push(const char *name);
void nvtx_pop(void);

#endif
