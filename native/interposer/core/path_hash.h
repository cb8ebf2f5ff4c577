/* Hashes that name things across processes and containers. */
#ifndef GORUN_PATH_HASH_H
#define GORUN_PATH_HASH_H

#include "arithmetic.h"

static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
  hash = hash_u64(hash ^ value);
  return hash ^ hash >> 32;
}

static inline uint64_t hash_mix_text(uint64_t hash, const char *text) {
  for (const char *next = text; *next; next++) {
    hash = hash_mix(hash, (unsigned char)*next);
  }
  return hash;
}

/* Hashes the place of a file, which need not exist. Containers may use one path for different files, so the directory
 * is identified by its inode. The path is shorter than PATH_MAX. */
uint64_t path_hash(const char *path);

#endif
