/* Policy: how many bytes each kind of memory counts against the limit. */
#ifndef GORUN_POLICY_SIZES_H
#define GORUN_POLICY_SIZES_H

#include <stdint.h>

#include "../../core/arithmetic.h"

/* The driver rounds an allocation above SIZE_LARGE up to whole pages, and a smaller one up to SIZE_ALIGNMENT. */
#define SIZE_PAGE (2 * MIB)
#define SIZE_LARGE (1 * MIB)
#define SIZE_ALIGNMENT 512

/* A context reserves 1 KiB of stack for every thread that the GPU can hold, and about as much again. */
#define SIZE_CONTEXT_PER_THREAD (2 * KIB)

/* Returns what the driver sets aside for an allocation. */
static inline uint64_t size_of_allocation(uint64_t requested) {
  if (requested > SIZE_LARGE) {
    return round_up(requested, SIZE_PAGE);
  }
  return round_up(requested, SIZE_ALIGNMENT);
}

/* Returns the bytes in so many rows, or UINT64_MAX on overflow. */
static inline uint64_t size_of_rows(uint64_t pitch, uint64_t rows) {
  uint64_t bytes;
  return __builtin_mul_overflow(pitch, rows, &bytes) ? UINT64_MAX : bytes;
}

/* Estimates a context's memory, for use until NVML reports it. */
static inline uint64_t size_of_context(int multiprocessors, int threads_per_multiprocessor) {
  return SIZE_CONTEXT_PER_THREAD * (uint64_t)multiprocessors * (uint64_t)threads_per_multiprocessor;
}

/* Returns the least by which a pool must grow in order to serve a request. */
static inline uint64_t size_of_pool_growth(uint64_t requested, uint64_t pool_reserved, uint64_t pool_used) {
  uint64_t spare = subtract_or_zero(pool_reserved, pool_used);
  return subtract_or_zero(requested, spare);
}

/* Returns the part of graphs' peak memory that the driver has not yet allocated. */
static inline int64_t size_of_unbacked_graphs(int64_t peak_bytes, int64_t allocated_bytes) {
  return max_i64(peak_bytes - allocated_bytes, 0);
}

#endif
