#include "path_hash.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

uint64_t path_hash(const char *path) {
  const char *slash = strrchr(path, '/');
  uint64_t hash = hash_mix_text(0, slash ? slash + 1 : path);

  char directory[PATH_MAX] = ".";
  if (slash) {
    memcpy(directory, path, (size_t)(slash - path) + 1);
  }

  struct stat status;
  if (stat(directory, &status) == 0) {
    hash = hash_mix(hash_mix(hash, status.st_dev), status.st_ino);
  }
  return hash;
}
