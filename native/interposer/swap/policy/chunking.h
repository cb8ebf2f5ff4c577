/* Policy: which allocations can move, and in what pieces. */
#ifndef GORUN_SWAP_POLICY_CHUNKING_H
#define GORUN_SWAP_POLICY_CHUNKING_H

#include <stdbool.h>

#include "../../core/arithmetic.h"

/* Every chunk is whole pages. */
#define CHUNK_PAGE_BYTES (2 * (int64_t)MIB)

/* A larger chunk costs no less to map for each byte, and makes the fetch wait longer for its first room. */
#define CHUNK_MAX_BYTES (128 * (int64_t)MIB)
#define CHUNKS_PER_DEVICE 64

/* The driver packs smaller allocations into shared pages, and gives larger ones pages of their own. */
static inline bool allocation_can_move(uint64_t bytes) {
  return bytes > MIB;
}

static inline int64_t chunk_bytes_for(int64_t device_bytes) {
  int64_t bytes = device_bytes / CHUNKS_PER_DEVICE / CHUNK_PAGE_BYTES * CHUNK_PAGE_BYTES;
  return clamp_i64(bytes, CHUNK_PAGE_BYTES, CHUNK_MAX_BYTES);
}

/* A fetch that goes by a stale row may take one chunk of this. */
static inline int64_t headroom_bytes_for(int64_t device_bytes) {
  return 2 * chunk_bytes_for(device_bytes);
}

/* A pool's block is not split, so up to half of it may be wasted. */
static inline bool pool_block_fits(uint64_t block_bytes, uint64_t bytes) {
  return block_bytes >= bytes && block_bytes / 2 <= bytes;
}

/* Cached blocks of the wrong sizes would fill the GPU, so a pool is trimmed to this before it grows. */
static inline uint64_t pool_reserve_limit(uint64_t most_used_bytes) {
  return 2 * most_used_bytes;
}

#endif
