#include "recorder.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

struct buffer {
  struct activity *events;
  atomic_size_t added; /* counts the events that found no room too */
};

static struct buffer buffers[RECORDER_BUFFER_COUNT];
static atomic_size_t buffer_capacity; /* 0 while the recorder is closed */

void recorder_close(void) {
  buffer_capacity = 0;
  for (int i = 0; i < RECORDER_BUFFER_COUNT; i++) {
    free(buffers[i].events);
    buffers[i].events = NULL;
    buffers[i].added = 0;
  }
}

bool recorder_open(size_t capacity) {
  recorder_close();

  for (int i = 0; i < RECORDER_BUFFER_COUNT; i++) {
    buffers[i].events = calloc(capacity, sizeof(struct activity));
    if (!buffers[i].events) {
      return false;
    }
  }

  buffer_capacity = capacity;
  return true;
}

static struct buffer *buffer_for(enum activity_kind kind) {
  switch (kind) {
  case ACTIVITY_SPAN:
    return &buffers[RECORDER_SPANS];
  case ACTIVITY_DRIVER_CALL:
  case ACTIVITY_RUNTIME_CALL:
    return &buffers[RECORDER_CALLS];
  default:
    return &buffers[RECORDER_DEVICE_WORK];
  }
}

void recorder_add(const struct activity *activity) {
  struct buffer *buffer = buffer_for(activity->kind);
  size_t index = buffer->added++;
  if (index < buffer_capacity) {
    buffer->events[index] = *activity;
  }
}

const struct activity *recorder_events(int buffer, size_t *kept, size_t *dropped) {
  size_t added = buffers[buffer].added;
  *kept = added < buffer_capacity ? added : buffer_capacity;
  *dropped = added - *kept;
  return buffers[buffer].events;
}

/* Returns a library's symbol, or null if the library or the symbol is missing. The library stays loaded. */
static void *find_symbol(const char *soname, int flags, const char *symbol) {
  void *library = dlopen(soname, flags);
  return library ? dlsym(library, symbol) : NULL;
}

void recorder_follow_cpu_driver(bool on) {
  __typeof__(&gorunCpuRecord) record = find_symbol("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD, "gorunCpuRecord");
  if (record) {
    record(on ? recorder_add : NULL);
  }
}

char *recorder_demangle(const char *name) {
  char *(*demangle)(const char *, char *, size_t *, int *) = find_symbol("libstdc++.so.6", RTLD_LAZY, "__cxa_demangle");
  return demangle ? demangle(name, NULL, NULL, NULL) : NULL;
}
