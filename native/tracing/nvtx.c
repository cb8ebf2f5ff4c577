#include <dlfcn.h>

#include "recorder.h"

static int (*push)(const char *), (*pop)(void);

bool nvtx_load(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  return library && (push = dlsym(library, "nvtxRangePushA")) && (pop = dlsym(library, "nvtxRangePop"));
}

void nvtx_push(const char *name) {
  push(name);
}

void nvtx_pop(void) {
  pop();
}
