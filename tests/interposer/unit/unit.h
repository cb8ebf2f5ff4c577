/* Unit tests of the interposer's policy. They use no driver, thread or clock, and so are exact and repeatable.
 * TestUnit, in ../unit_test.go, builds every file here into one program, and runs each test in its own process. */
#ifndef GORUN_UNIT_H
#define GORUN_UNIT_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "interposer/core/duration.h"

/* An arbitrary time at which tests begin. */
#define START (1000 * SECONDS)

void unit_register(const char *name, void (*test)(void));

/* Defines a test. */
#define TEST(name)                                                 \
  static void name(void);                                          \
  __attribute__((constructor)) static void register_##name(void) { \
    unit_register(#name, name);                                    \
  }                                                                \
  static void name(void)

#define EXPECT_BETWEEN(value, low, high) unit_expect(__FILE__, __LINE__, #value, (int64_t)(value), low, high)
#define EXPECT_EQUAL(value, wanted) EXPECT_BETWEEN(value, (int64_t)(wanted), (int64_t)(wanted))
#define EXPECT_TRUE(condition) EXPECT_EQUAL(!!(condition), 1)
#define EXPECT_FALSE(condition) EXPECT_EQUAL(!!(condition), 0)

static inline void unit_expect(const char *file, int line, const char *text, int64_t got, int64_t low, int64_t high) {
  if (got < low || got > high) {
    fprintf(stderr, "%s:%d: %s is %lld, want %lld to %lld\n", file, line, text, (long long)got, (long long)low,
            (long long)high);
    exit(1);
  }
}

/* Returns a pseudo-random number below `bound`. The sequence depends only on *seed's first value. */
static inline int64_t random_below(uint64_t *seed, int64_t bound) {
  *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
  return (int64_t)((*seed >> 16) % (uint64_t)bound);
}

#endif
