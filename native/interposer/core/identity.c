#include "identity.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

#include "config.h"
#include "path_hash.h"

const char *identity_name(void) {
  const char *name = config_get()->job_name;
  return name[0] != '\0' ? name : program_invocation_short_name;
}

uint64_t identity_of_cache(void) {
  return path_hash(config_get()->region_path);
}

static uint64_t compute_job_id(void) {
  const struct config *config = config_get();
  uint64_t hash = hash_mix(identity_of_cache(), geteuid());
  if (!config->has_default_cache) {
    return hash;
  }

  /* Unrelated programs share the default path. Their names and settings are all that tells them apart. */
  hash = hash_mix_text(hash, identity_name());
  hash = hash_mix(hash, config->default_limits.memory_bytes);
  hash = hash_mix(hash, (uint64_t)config->default_limits.compute_percent);
  return hash_mix(hash, (uint64_t)config->priority);
}

uint64_t identity_of_job(void) {
  static _Atomic uint64_t id;
  if (id == 0) {
    id = compute_job_id();
  }
  return id;
}
