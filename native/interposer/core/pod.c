#include "pod.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>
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
  char directory[PATH_MAX];
  bool is_drop_in = dladdr(pod_find_cache, &self) && strcmp(basename(self.dli_fname), LIBRARY_NAME) == 0;
  DIR *entries = is_drop_in && sibling_of(self.dli_fname, ".", directory) ? opendir(directory) : NULL;
  if (!entries) {
    return false;
  }

  int found = 0;
  for (struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
    if (fnmatch("*.cache", entry->d_name, 0) == 0 && sibling_of(self.dli_fname, entry->d_name, cache_path)) {
      found++;
    }
  }
  closedir(entries);
  return found == 1;
}

/* The containers of a pod share its /dev/shm. */
void pod_region_path(const char *cache_path, char region_path[PATH_MAX]) {
  snprintf(region_path, PATH_MAX, "/dev/shm/gorun-pod-%016" PRIx64 ".gorun", path_hash(cache_path));
}
