#include "recorder.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

static struct {
  struct activity *items;
  atomic_size_t offered;
} shelves[SHELVES];

static atomic_size_t room;

void recorder_close(void) {
  room = 0;
  for (int i = 0; i < SHELVES; i++) {
    free(shelves[i].items);
    shelves[i].items = NULL;
    shelves[i].offered = 0;
  }
}

bool recorder_open(size_t capacity) {
  recorder_close();
  for (int i = 0; i < SHELVES; i++) {
    if (!(shelves[i].items = calloc(capacity, sizeof(struct activity)))) {
      return false;
    }
  }
  room = capacity;
  return true;
}

void recorder_add(const struct activity *activity) {
  int shelf = activity->kind == ACTIVITY_SPAN    ? SHELF_SPANS
              : activity->kind < ACTIVITY_KERNEL ? SHELF_CALLS
                                                 : SHELF_WORK;
  size_t place = shelves[shelf].offered++;
  if (place < room) {
    shelves[shelf].items[place] = *activity;
  }
}

const struct activity *recorder_shelf(int shelf, size_t *kept, size_t *offered) {
  *offered = shelves[shelf].offered;
  *kept = *offered < room ? *offered : room;
  return shelves[shelf].items;
}

void record_cpu_driver(bool on) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  __typeof__(&gorunCpuRecord) record = driver ? dlsym(driver, "gorunCpuRecord") : NULL;
  if (record) {
    record(on ? recorder_add : NULL);
  }
}

char *demangle(const char *name) {
  void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
  char *(*cxa_demangle)(const char *, char *, size_t *, int *) = library ? dlsym(library, "__cxa_demangle") : NULL;
  return cxa_demangle ? cxa_demangle(name, NULL, NULL, NULL) : NULL;
}
