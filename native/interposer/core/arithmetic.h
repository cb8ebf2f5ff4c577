/* Integer helpers and size units. */
#ifndef GORUN_ARITHMETIC_H
#define GORUN_ARITHMETIC_H

#include <stdint.h>

#define KIB 1024ULL
#define MIB (1024 * KIB)

static inline int64_t max_i64(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static inline int64_t min_i64(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t clamp_i64(int64_t value, int64_t low, int64_t high) {
  return min_i64(max_i64(value, low), high);
}

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
  return a < b ? a : b;
}

/* Returns a - b, or 0 if b is larger. */
static inline uint64_t subtract_or_zero(uint64_t a, uint64_t b) {
  return a > b ? a - b : 0;
}

/* Rounds up to a multiple of unit. Returns UINT64_MAX on overflow. */
static inline uint64_t round_up(uint64_t value, uint64_t unit) {
  if (value > UINT64_MAX - unit) {
    return UINT64_MAX;
  }
  return (value + unit - 1) / unit * unit;
}

/* Fibonacci hashing: mixes all of a value's bits into the high bits of the result. */
static inline uint64_t hash_u64(uint64_t value) {
  return value * 0x9e3779b97f4a7c15ULL;
}

#endif
