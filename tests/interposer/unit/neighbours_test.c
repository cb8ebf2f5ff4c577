#include "interposer/compute/policy/turns.h"
#include "unit.h"

TEST(turns_are_wanted_only_between_tenants_of_which_one_has_asked) {
  struct contender self = {.row = {.magic = ROW_MAGIC, .tenant = 1, .flags = ROW_WANTS_SCHEDULING}};
  struct row other = {.magic = ROW_MAGIC, .tenant = 2, .registered_until = START + LEASE_REGISTRATION};
  struct table_view table = {.rows = &other, .count = 1, .own_index = -1};
  EXPECT_EQUAL(neighbours_want_turns(&self.row, table, START), true);
  EXPECT_EQUAL(neighbours_want_turns(&self.row, table, START + LEASE_REGISTRATION), false);

  self.row.flags = 0;
  EXPECT_EQUAL(neighbours_want_turns(&self.row, table, START), false);

  other.flags = ROW_WANTS_SCHEDULING;
  EXPECT_EQUAL(neighbours_want_turns(&self.row, table, START), true);

  other.tenant = self.row.tenant;
  EXPECT_EQUAL(neighbours_want_turns(&self.row, table, START), false);
}

TEST(only_an_equal_or_a_higher_priority_shortens_a_queue) {
  struct contender self = {.row = {.magic = ROW_MAGIC, .tenant = 1, .priority = PRIORITY_NORMAL}};
  struct row other = {.magic = ROW_MAGIC, .tenant = 2, .registered_until = START + 1, .active_at = START};
  struct table_view table = {.rows = &other, .count = 1, .own_index = -1};
  const int64_t queued_ns[] = {
      [PRIORITY_HIGH] = 60 * MICROSECONDS,
      [PRIORITY_NORMAL] = 1500 * MICROSECONDS,
      [PRIORITY_LOW] = 25 * MILLISECONDS,
  };

  for (other.priority = PRIORITY_HIGH; other.priority <= PRIORITY_LOW; other.priority++) {
    struct queue_limits limits = queue_choose_limits(neighbours_company(&self.row, table, START), INT64_MAX);
    EXPECT_EQUAL(limits.queued_ns, queued_ns[other.priority]);
  }
}

TEST(an_equal_that_is_swapped_out_is_no_company_however_lately_it_worked) {
  struct row self = {.magic = ROW_MAGIC, .tenant = 1};
  struct row other = {.magic = ROW_MAGIC, .tenant = 2, .registered_until = START + 1, .active_at = START};
  struct table_view table = {.rows = &other, .count = 1, .own_index = -1};
  EXPECT_EQUAL(neighbours_company(&self, table, START), QUEUE_BESIDE_OTHERS);

  other.flags = ROW_IS_SWAPPED_OUT;
  EXPECT_EQUAL(neighbours_company(&self, table, START), QUEUE_ALONE);
  EXPECT_FALSE(neighbours_are_contending(&self, table, START));
}

TEST(preemption_needs_a_higher_priority_and_neither_an_equal_nor_a_ceiling) {
  struct contender self = {.row = {.magic = ROW_MAGIC, .tenant = 1, .priority = PRIORITY_NORMAL}};
  struct row others[] = {
      {.magic = ROW_MAGIC, .tenant = 2, .registered_until = START + 1, .priority = PRIORITY_HIGH},
      {.magic = ROW_MAGIC, .tenant = 3, .registered_until = START + 1, .priority = PRIORITY_NORMAL, .active_at = START},
  };
  struct table_view higher = {.rows = others, .count = 1, .own_index = -1};
  struct table_view both = {.rows = others, .count = 2, .own_index = -1};

  EXPECT_FALSE(neighbours_allow_preemption(&self.row, (struct table_view){0}, START));
  EXPECT_TRUE(neighbours_allow_preemption(&self.row, higher, START));
  EXPECT_FALSE(neighbours_allow_preemption(&self.row, both, START));

  self.row.share_percent = 25;
  EXPECT_FALSE(neighbours_allow_preemption(&self.row, higher, START));
  self.row.flags = ROW_BURSTS;
  EXPECT_TRUE(neighbours_allow_preemption(&self.row, higher, START));
}
