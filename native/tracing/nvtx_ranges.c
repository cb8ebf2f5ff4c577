#include "nvtx_ranges.h"

#include <dlfcn.h>

static int (*range_push)(const char *name);
static int (*range_pop)(void);

bool nvtx_load(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) {
    return false;
  }

  range_push = dlsym(library, "nvtxRangePushA");
  range_pop = dlsym(library, "nvtxRangePop");
  return range_push && range_pop;
}

void nvtx_push(const char *name) {
  range_push(name);
}

void nvtx_pop(void) {
  range_pop();
}
