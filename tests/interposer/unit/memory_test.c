#include "handlemap/handlemap.h"
#include "interposer/memory/policy/reconcile.h"
#include "interposer/memory/policy/sizes.h"
#include "unit.h"

TEST(allocations_are_rounded_as_the_driver_rounds_them) {
  EXPECT_EQUAL(size_of_allocation(0), 0);
  EXPECT_EQUAL(size_of_allocation(1), 512);
  EXPECT_EQUAL(size_of_allocation(MIB), MIB);
  EXPECT_EQUAL(size_of_allocation(MIB + 1), 2 * MIB);
  EXPECT_EQUAL(size_of_allocation(2 * MIB + 1), 4 * MIB);
}

TEST(huge_sizes_do_not_wrap_to_small_ones) {
  EXPECT_TRUE(size_of_allocation(UINT64_MAX - 1) == UINT64_MAX);
  EXPECT_TRUE(size_of_rows(1ULL << 32, 1ULL << 32) == UINT64_MAX);
}

TEST(a_pool_grows_only_by_what_it_lacks) {
  EXPECT_EQUAL(size_of_pool_growth(10, 100, 50), 0);
  EXPECT_EQUAL(size_of_pool_growth(60, 100, 50), 10);
  EXPECT_EQUAL(size_of_pool_growth(60, 100, 120), 60);
}

TEST(nvml_corrects_the_context_but_never_the_allocations) {
  const int64_t allocated = 100;
  const int64_t estimate = 30;
  EXPECT_EQUAL(reconcile_overhead(150, allocated, estimate), 20);
  EXPECT_EQUAL(reconcile_overhead(110, allocated, estimate), -20);
  EXPECT_EQUAL(reconcile_overhead(50, allocated, estimate), -estimate);
  EXPECT_EQUAL(reconcile_overhead(0, allocated, estimate), 0);
}

TEST(a_slow_nvml_is_asked_less_often) {
  EXPECT_EQUAL(reconcile_interval(MICROSECONDS), 250 * MILLISECONDS);
  EXPECT_EQUAL(reconcile_interval(20 * MILLISECONDS), 2 * SECONDS);
  EXPECT_EQUAL(reconcile_interval(SECONDS), 10 * SECONDS);
}

#define KEYS 500

TEST(a_handle_map_agrees_with_an_array) {
  struct handle_map map = {0};
  uint64_t expected_bytes[KEYS] = {0}; /* 0 if the key is absent */
  uint64_t seed = 1;

  for (uint64_t step = 1; step <= 100000; step++) {
    int64_t index = random_below(&seed, KEYS);
    uint64_t key = (uint64_t)(index + 1) * 2 * MIB;
    struct handle_entry old = {0};

    if (random_below(&seed, 2) == 0) {
      EXPECT_TRUE(handle_map_exchange(&map, &(struct handle_entry){.key = key, .bytes = step}, &old));
      EXPECT_EQUAL(old.key != 0 ? old.bytes : 0, expected_bytes[index]);
      expected_bytes[index] = step;
    } else {
      EXPECT_EQUAL(handle_map_take(&map, key, &old), expected_bytes[index] != 0);
      EXPECT_EQUAL(old.bytes, expected_bytes[index]);
      expected_bytes[index] = 0;
    }
  }
  handle_map_clear(&map);
}
