#include "pod.h"

#include <dlfcn.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "path_hash.h"

#define LIBRARY_NAME "libvgpu.so"

/* Gives the path of another name in the directory of an absolute path. */
static bool sibling_of(const char *path, const char *name, char sibling[PATH_MAX]) {
  const char *slash = strrchr(path, '/');
  return slash && snprintf(sibling, PATH_MAX, "%.*s/%s", (int)(slash - path), path, name) < PATH_MAX;
}

bool pod_has_cache(const char *cache_path) {
  char library[PATH_MAX];
  return sibling_of(cache_path, LIBRARY_NAME, library) && access(library, F_OK) == 0;
}

bool pod_find_cache(char cache_path[PATH_MAX]) {
  Dl_info self;
  char pattern[PATH_MAX];
  bool is_drop_in = dladdr(pod_find_cache, &self) && strcmp(basename(self.dli_fname), LIBRARY_NAME) == 0;
  if (!is_drop_in || !sibling_of(self.dli_fname, "*.cache", pattern)) {
    return false;
  }

  glob_t found = {0};
  bool is_found = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 && found.gl_pathc == 1;
  if (is_found) {
    snprintf(cache_path, PATH_MAX, "%s", found.gl_pathv[0]);
  }
  globfree(&found);
  return is_found;
}

/* The containers of a pod share its /dev/shm. */
void pod_region_path(const char *cache_path, char region_path[PATH_MAX]) {
  snprintf(region_path, PATH_MAX, "/dev/shm/gorun-pod-%016" PRIx64 ".gorun", path_hash(cache_path));
}
