#include "identity.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arithmetic.h"
#include "config.h"

static uint64_t mix(uint64_t hash, uint64_t value) {
  hash = hash_u64(hash ^ value);
  return hash ^ hash >> 32;
}

static uint64_t mix_text(uint64_t hash, const char *text) {
  for (const char *next = text; *next; next++) {
    hash = mix(hash, (unsigned char)*next);
  }
  return hash;
}

const char *identity_name(void) {
  const char *name = config_get()->job_name;
  return name[0] != '\0' ? name : program_invocation_short_name;
}

/* Containers may use one path for different files, so the directory is identified by its inode. */
uint64_t identity_of_cache(void) {
  char path[PATH_MAX];
  strcpy(path, config_get()->region_path);
  char *slash = strrchr(path, '/');
  uint64_t hash = mix_text(0, slash ? slash + 1 : path);

  if (slash) {
    slash[1] = '\0';
  }
  struct stat directory;
  if (stat(slash ? path : ".", &directory) == 0) {
    hash = mix(mix(hash, directory.st_dev), directory.st_ino);
  }
  return hash;
}

static uint64_t compute_job_id(void) {
  const struct config *config = config_get();
  uint64_t hash = mix(identity_of_cache(), geteuid());
  if (!config->has_default_cache) {
    return hash;
  }

  /* Unrelated programs share the default path. Their names and settings are all that tells them apart. */
  hash = mix_text(hash, identity_name());
  hash = mix(hash, config->default_limits.memory_bytes);
  hash = mix(hash, (uint64_t)config->default_limits.compute_percent);
  return mix(hash, (uint64_t)config->priority);
}

uint64_t identity_of_job(void) {
  static _Atomic uint64_t id;
  if (id == 0) {
    id = compute_job_id();
  }
  return id;
}
