/* Swap's policy, on tables of rows. Amounts are in GiB, and every GPU has 20 for the jobs that swap. */
#include <string.h>

#include "interposer/swap/holders.h"
#include "interposer/swap/policy/feedback.h"
#include "interposer/swap/policy/patience.h"
#include "interposer/swap/policy/plan.h"
#include "unit.h"

#define GIB (1024 * (int64_t)MIB)
#define CAPACITY (20 * GIB)
#define BATCH_LEVEL (SWAP_LEVELS - 1)
#define VIEW(table) ((struct swap_view){.rows = (table), .count = sizeof(table) / sizeof *(table), .now = START})

static struct swap_row idle(uint64_t job, int64_t gib) {
  return (struct swap_row){
      .magic = SWAP_ROW_MAGIC,
      .job = job,
      .pid = (int32_t)job,
      .priority = 1,
      .alive_until = START + SWAP_LEASE,
      .active_at = START - 1 * SECONDS,
      .movable_bytes = gib * GIB,
      .host_limit_bytes = 100 * GIB,
      .host_spare_bytes = 100 * GIB,
  };
}

static struct swap_row busy(uint64_t job, int64_t gib, uint32_t level) {
  struct swap_row row = idle(job, gib);
  row.flags = SWAP_IS_BUSY;
  row.level = level;
  row.active_at = START;
  row.turn_ends = START + 1 * SECONDS;
  return row;
}

static struct swap_row waiting(uint64_t job, int64_t resident_gib, int64_t swapped_gib, uint32_t level) {
  struct swap_row row = busy(job, resident_gib, level);
  row.phase = SWAP_PAUSED;
  row.swapped_bytes = swapped_gib * GIB;
  row.waiting_since = START - 1 * MILLISECONDS;
  row.capacity_bytes = CAPACITY;
  return row;
}

#define EVICTS(table, index) swap_plan_of(VIEW(table), &(table)[index]).evict_bytes
#define IS_GRANTED(table, index) swap_plan_of(VIEW(table), &(table)[index]).is_granted

TEST(swap_evicts_only_what_the_waiter_lacks) {
  struct swap_row rows[] = {waiting(1, 8, 4, 0), idle(2, 12)};
  EXPECT_EQUAL(EVICTS(rows, 1), 4 * GIB);
  EXPECT_EQUAL(EVICTS(rows, 0), 0);

  rows[1].movable_bytes = 8 * GIB;
  EXPECT_EQUAL(EVICTS(rows, 1), 0);
  EXPECT_TRUE(IS_GRANTED(rows, 0));
}

TEST(swap_evicts_the_job_that_has_been_idle_for_longest) {
  struct swap_row rows[] = {waiting(1, 0, 12, 0), idle(2, 10), idle(3, 10)};
  rows[2].active_at -= 1 * SECONDS;

  EXPECT_EQUAL(EVICTS(rows, 2), 10 * GIB);
  EXPECT_EQUAL(EVICTS(rows, 1), 2 * GIB);
}

TEST(swap_lets_an_interactive_job_displace_a_batch_job_at_once) {
  struct swap_row rows[] = {waiting(1, 8, 4, 0), busy(2, 12, BATCH_LEVEL)};
  EXPECT_EQUAL(EVICTS(rows, 1), 4 * GIB);
}

TEST(swap_lets_an_equal_finish_its_turn) {
  struct swap_row rows[] = {waiting(1, 8, 4, BATCH_LEVEL), busy(2, 12, BATCH_LEVEL)};
  EXPECT_EQUAL(EVICTS(rows, 1), 0);
  EXPECT_TRUE(swap_job_is_queued(VIEW(rows), 1));

  rows[1].turn_ends = START;
  EXPECT_EQUAL(EVICTS(rows, 1), 4 * GIB);
}

TEST(swap_does_not_let_two_growing_jobs_sit_out_their_turns) {
  struct swap_row rows[] = {waiting(1, 10, 0, 0), waiting(2, 10, 0, 0)};
  for (int i = 0; i < 2; i++) {
    rows[i].phase = SWAP_RUNNING;
    rows[i].wanted_bytes = 1 * GIB;
  }

  EXPECT_EQUAL(EVICTS(rows, 0), 0);
  EXPECT_EQUAL(EVICTS(rows, 1), 1 * GIB);
}

TEST(swap_puts_priority_before_level_until_a_job_is_overdue) {
  struct swap_row rows[] = {waiting(1, 8, 4, 0), busy(2, 12, BATCH_LEVEL)};
  rows[1].priority = 0;
  rows[1].turn_ends = START;
  EXPECT_EQUAL(EVICTS(rows, 1), 0);

  rows[0].flags |= SWAP_IS_OVERDUE;
  EXPECT_EQUAL(EVICTS(rows, 1), 4 * GIB);
}

TEST(swap_tells_a_stopped_holder_from_a_need_that_cannot_be_met) {
  struct swap_row rows[] = {waiting(1, 8, 4, 0), idle(2, 12)};
  rows[1].phase = SWAP_STOPPED;
  struct swap_plan plan = swap_plan_of(VIEW(rows), &rows[0]);
  EXPECT_EQUAL(plan.unobtainable_bytes, 4 * GIB);
  EXPECT_EQUAL(plan.impossible_bytes, 0);
  EXPECT_FALSE(swap_job_is_queued(VIEW(rows), 1));

  rows[1].phase = SWAP_RUNNING;
  rows[0].wanted_bytes = 9 * GIB;
  EXPECT_EQUAL(swap_plan_of(VIEW(rows), &rows[0]).impossible_bytes, 1 * GIB);
  EXPECT_EQUAL(EVICTS(rows, 1), 0);
}

TEST(swap_needs_spare_host_memory_to_grow_but_not_to_switch) {
  struct swap_row rows[] = {waiting(1, 8, 4, 0), idle(2, 12)};
  rows[1].host_spare_bytes = 1 * GIB;
  EXPECT_TRUE(IS_GRANTED(rows, 0));

  rows[0].swapped_bytes = 0;
  rows[0].wanted_bytes = 4 * GIB;
  EXPECT_FALSE(IS_GRANTED(rows, 0));
  EXPECT_TRUE(swap_plan_of(VIEW(rows), &rows[0]).is_short_of_host_memory);
}

TEST(swap_refuses_growth_that_would_lock_another_job_out) {
  struct swap_row rows[] = {idle(1, 10), waiting(2, 0, 12, 0)};
  rows[0].host_limit_bytes = 4 * GIB;

  EXPECT_TRUE(swap_may_grow(VIEW(rows), 1, 0, 10 * GIB, 2 * GIB));
  EXPECT_FALSE(swap_may_grow(VIEW(rows), 1, 0, 10 * GIB, 3 * GIB));
}

TEST(swap_gives_both_gpus_to_the_same_job) {
  struct swap_row rows[] = {waiting(1, 12, 0, 0), waiting(1, 8, 4, 0), waiting(2, 8, 4, 0), waiting(2, 12, 0, 0)};
  rows[1].gpu = 1;
  rows[3].gpu = 1;

  EXPECT_EQUAL(EVICTS(rows, 0), 0);
  EXPECT_EQUAL(EVICTS(rows, 3), 4 * GIB);
}

TEST(swap_moves_nothing_until_the_whole_job_has_paused) {
  struct swap_process process = {.phase = SWAP_RUNNING, .job_is_asked = true, .must_evict = true};
  EXPECT_EQUAL(swap_next_phase(process), SWAP_DRAINING);

  process.phase = SWAP_DRAINING;
  process.is_drained = true;
  EXPECT_EQUAL(swap_next_phase(process), SWAP_PAUSED);

  process.job.is_paused = true;
  EXPECT_EQUAL(swap_next_phase(process), SWAP_EVICTING);
}

/* A rank whose collective has long been waiting for its peer. */
static struct swap_row in_collective(uint64_t job, int64_t gib) {
  struct swap_row row = busy(job, gib, 0);
  row.phase = SWAP_DRAINING;
  row.draining_since = START - 2 * SWAP_OWN_PATIENCE;
  return row;
}

/* That peer, which waits for room to allocate in. */
static struct swap_row allocating(uint64_t job, int64_t resident_gib, int64_t wanted_gib) {
  struct swap_row row = waiting(job, resident_gib, 0, 0);
  row.pid += 100;
  row.wanted_bytes = wanted_gib * GIB;
  return row;
}

static enum swap_phase next_phase_of(struct swap_view view, int index) {
  const struct swap_row *row = &view.rows[index];
  return swap_next_phase((struct swap_process){
      .phase = row->phase,
      .job = swap_job_of(view, row->job, row->gpu),
      .job_is_asked = swap_job_is_asked(view, row->job),
      .is_drained = row->phase >= SWAP_PAUSED,
      .must_evict = swap_plan_of(view, row).evict_bytes != 0,
  });
}

TEST(swap_keeps_a_stuck_job_first_in_line) {
  struct swap_row rows[] = {in_collective(2, 8), allocating(2, 0, 6), busy(1, 8, 0), allocating(1, 0, 6)};
  EXPECT_TRUE(IS_GRANTED(rows, 1));
  EXPECT_EQUAL(next_phase_of(VIEW(rows), 0), SWAP_DRAINING);
  EXPECT_EQUAL(next_phase_of(VIEW(rows), 1), SWAP_PAUSED);

  /* Its place is the same on a GPU where it lacks nothing. */
  rows[0].gpu = 1;
  EXPECT_TRUE(swap_job_of(VIEW(rows), 2, 1).is_stuck);
}

TEST(swap_does_not_count_on_memory_that_a_stuck_job_is_using) {
  struct swap_row rows[] = {in_collective(1, 8), allocating(1, 0, 6), in_collective(2, 8), allocating(2, 0, 6)};
  EXPECT_EQUAL(swap_slack_of(VIEW(rows), &rows[1], 23 * GIB), 1 * GIB);

  struct swap_plan plan = swap_plan_of(VIEW(rows), &rows[1]);
  EXPECT_EQUAL(plan.unobtainable_bytes, 2 * GIB);
  EXPECT_EQUAL(plan.impossible_bytes, 0);
  EXPECT_FALSE(swap_job_is_queued(VIEW(rows), 1));
}

TEST(swap_takes_room_from_the_paused_rank_of_a_stuck_job) {
  struct swap_row rows[] = {in_collective(1, 6), waiting(1, 4, 3, 0), in_collective(2, 6), waiting(2, 4, 3, 0)};
  rows[3].pid += 100;

  EXPECT_EQUAL(EVICTS(rows, 2), 0);
  EXPECT_EQUAL(EVICTS(rows, 3), 3 * GIB);
  EXPECT_EQUAL(next_phase_of(VIEW(rows), 3), SWAP_EVICTING);
}

TEST(swap_counts_a_wait_as_ordinary_only_while_memory_moves_on_its_gpu) {
  struct swap_row rows[] = {waiting(1, 8, 4, 0), idle(2, 12), idle(3, 12)};
  rows[1].phase = SWAP_EVICTING;
  rows[2].phase = SWAP_EVICTING;
  rows[2].gpu = 1;
  EXPECT_TRUE(swap_job_is_queued(VIEW(rows), 1));

  rows[1].flags |= SWAP_IS_STALLED;
  EXPECT_FALSE(swap_job_is_queued(VIEW(rows), 1));

  char text[HOLDERS_TEXT_BYTES];
  holders_describe(VIEW(rows), 1, text);
  EXPECT_TRUE(strstr(text, "has no more host memory") != NULL);
}

TEST(swap_names_a_job_that_holds_only_reserved_room) {
  struct swap_row rows[] = {waiting(1, 8, 4, 0), idle(2, 0)};
  rows[1].reserved_bytes = 12 * GIB;

  char text[HOLDERS_TEXT_BYTES];
  holders_describe(VIEW(rows), 1, text);
  EXPECT_TRUE(strstr(text, "(pid 2) holds 0 MiB, of which 0 cannot move, and is allocating 12288 more") != NULL);
}

TEST(swap_expects_no_switch_beside_a_job_that_has_long_been_idle) {
  struct swap_row rows[] = {busy(1, 12, BATCH_LEVEL), idle(2, 8)};
  EXPECT_FALSE(swap_switch_is_likely(VIEW(rows), 0));

  rows[1].swapped_bytes = 4 * GIB;
  rows[1].active_at = START - 10 * SECONDS;
  EXPECT_TRUE(swap_switch_is_likely(VIEW(rows), 0));
  EXPECT_FALSE(swap_switch_is_likely(VIEW(rows), 1));

  rows[1].active_at = START - 20 * SECONDS;
  EXPECT_FALSE(swap_switch_is_likely(VIEW(rows), 0));

  rows[1].waiting_since = START;
  EXPECT_TRUE(swap_switch_is_likely(VIEW(rows), 0));
}

static struct swap_row random_holder(uint64_t *seed, uint64_t job, int64_t gib) {
  struct swap_row row = random_below(seed, 2) ? idle(job, gib) : busy(job, gib, (uint32_t)random_below(seed, 3));
  row.pid = (int32_t)random_below(seed, 1 << 30);
  row.active_at -= random_below(seed, 1 * SECONDS);
  row.host_limit_bytes = (1 + random_below(seed, 10)) * GIB;
  return row;
}

/* Each process works out only its own share. Together they must free exactly the excess, or nothing. */
TEST(swap_shares_add_up_with_no_arbiter) {
  uint64_t seed = 1;
  int grants = 0;

  for (int round = 0; round < 2000; round++) {
    struct swap_row rows[6] = {waiting(1, 0, 1 + random_below(&seed, 20), (uint32_t)random_below(&seed, 3))};
    for (int i = 1; i < 6; i++) {
      rows[i] = random_holder(&seed, 2 + (uint64_t)random_below(&seed, 4), random_below(&seed, 5));
    }

    int64_t evicted_bytes = 0;
    for (int i = 1; i < 6; i++) {
      EXPECT_BETWEEN(EVICTS(rows, i), 0, rows[i].movable_bytes);
      evicted_bytes += EVICTS(rows, i);
    }

    struct swap_plan plan = swap_plan_of(VIEW(rows), &rows[0]);
    EXPECT_EQUAL(evicted_bytes, plan.is_granted ? plan.excess_bytes : 0);
    grants += plan.is_granted && plan.excess_bytes != 0;
  }
  EXPECT_BETWEEN(grants, 100, 2000);
}

/* Returns the time at the end. */
static int64_t observe_for(struct feedback *feedback, int64_t now, int64_t duration, bool has_worked) {
  for (int64_t end = now + duration; now < end; now += 5 * MILLISECONDS) {
    feedback_observe(feedback, has_worked, 0, now);
  }
  return now;
}

TEST(swap_keeps_short_bursts_interactive_and_sinks_steady_work) {
  struct feedback feedback = {0};
  int64_t now = START;
  for (int request = 0; request < 100; request++) {
    now = observe_for(&feedback, now, 50 * MILLISECONDS, true);
    now = observe_for(&feedback, now, 100 * MILLISECONDS, false);
    EXPECT_EQUAL(feedback_level(&feedback), 0);
    EXPECT_FALSE(feedback.is_busy);
  }

  now = observe_for(&feedback, now, 6 * SECONDS, true);
  EXPECT_EQUAL(feedback_level(&feedback), BATCH_LEVEL);
  feedback_begin_turn(&feedback, 500 * MILLISECONDS, now);
  EXPECT_EQUAL(feedback_turn_ends(&feedback) - now, 10 * SECONDS);

  observe_for(&feedback, now, 2 * SECONDS, false);
  EXPECT_EQUAL(feedback_level(&feedback), 0);
}

TEST(swap_refuses_nothing_on_one_reading_of_the_table) {
  EXPECT_FALSE(patience_has_settled(START, true, START));
  EXPECT_TRUE(patience_has_settled(START, true, START + 1 * MILLISECONDS));
  EXPECT_FALSE(patience_has_settled(START, false, START + 1 * MILLISECONDS));
  EXPECT_TRUE(patience_has_settled(START, false, START + 1 * SECONDS));
  EXPECT_FALSE(patience_has_settled(0, true, START));
}

static int64_t time_until_failure(bool is_queued, int *warnings) {
  struct patience patience = {0};
  int64_t now = START;

  for (enum patience_verdict verdict = PATIENCE_WAIT; verdict != PATIENCE_FAIL; now += 100 * MILLISECONDS) {
    verdict = patience_observe(&patience, START, is_queued, 60 * SECONDS, now);
    *warnings += verdict == PATIENCE_WARN;
  }
  return now - START;
}

TEST(swap_bounds_every_wait_and_warns_once_of_a_stall) {
  int warnings = 0;
  EXPECT_BETWEEN(time_until_failure(true, &warnings), 600 * SECONDS, 601 * SECONDS);
  EXPECT_EQUAL(warnings, 0);
  EXPECT_BETWEEN(time_until_failure(false, &warnings), 60 * SECONDS, 61 * SECONDS);
  EXPECT_EQUAL(warnings, 1);
}
