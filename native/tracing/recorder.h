/* The C side of package tracing. A process has one recorder, as it has one CUPTI. */
#ifndef GORUN_RECORDER_H
#define GORUN_RECORDER_H

#include <stdbool.h>
#include <stddef.h>

#include "../cuda/activity.h"

/* Each source of events has a buffer of its own, because CUPTI reports late and would find a shared one full. */
enum {
  RECORDER_SPANS,
  RECORDER_CALLS,
  RECORDER_DEVICE_WORK,
  RECORDER_BUFFER_COUNT,
};

/* Drops what was recorded before, and makes room for `capacity` events in each buffer. Returns false if the host is
 * out of memory. Nothing may be adding events during this call or recorder_close. */
bool recorder_open(size_t capacity);
void recorder_close(void);

/* Copies the activity into its buffer, or only counts it if that is full. Any thread may call it. */
void recorder_add(const struct activity *activity);

/* Returns a buffer's events, which are valid until the recorder is closed or opened again. */
const struct activity *recorder_events(int buffer, size_t *kept, size_t *dropped);

/* Starts or stops recording the CPU driver's calls and work. Does nothing under any other driver. */
void recorder_follow_cpu_driver(bool on);

/* Returns a C++ symbol's readable name, which the caller frees. Returns null if the name is not a C++ one, or if the
 * system has no C++ library. */
char *recorder_demangle(const char *name);

#endif
