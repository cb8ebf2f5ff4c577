#include "interposer/compute/policy/budget.h"
#include "interposer/compute/policy/lease.h"
#include "interposer/compute/policy/sampling.h"
#include "unit.h"

static const struct budget_pacing EXACT = {0};

/* Runs one job against its budget, as the sampler does, for a minute. It wants the GPU for the first wanted_ns of
 * every BUDGET_WINDOW. Returns its busy time in thousandths of the whole, and sets *paused_ns. */
static int64_t simulate(int limit_percent, int64_t wanted_ns, int64_t *paused_ns) {
  const int64_t duration = 60 * SECONDS;
  struct budget budget = {0};
  int64_t busy_ns = 0;
  *paused_ns = 0;

  for (int64_t now = START; now < START + duration;) {
    int64_t interval = sampling_next_interval(SAMPLING_MEAN_INTERVAL, now);
    bool wants_gpu = now % BUDGET_WINDOW < wanted_ns;
    budget.paused_since = budget_paused_since(budget, EXACT, now);
    now += interval;

    if (budget.paused_since != 0) {
      *paused_ns += interval;
    } else if (wants_gpu) {
      budget.earned_at = budget_spend(budget.earned_at, budget_cost(interval, limit_percent, 1), now);
      busy_ns += interval;
    }
  }
  return 1000 * busy_ns / duration;
}

TEST(a_greedy_job_gets_its_share_at_every_limit) {
  for (int limit = 1; limit < 100; limit++) {
    int64_t paused_ns;
    EXPECT_BETWEEN(simulate(limit, BUDGET_WINDOW, &paused_ns), 10 * limit - 3, 10 * limit + 3);
  }
}

TEST(a_job_within_its_share_is_never_paused) {
  for (int limit = 5; limit < 100; limit += 5) {
    int64_t paused_ns;
    int64_t share = simulate(limit, (limit - 2) * BUDGET_WINDOW / 100, &paused_ns);
    EXPECT_BETWEEN(share, 10 * (limit - 2) - 3, 10 * (limit - 2) + 3);
    EXPECT_EQUAL(paused_ns, 0);
  }
}

TEST(time_is_divided_among_busy_processes) {
  EXPECT_EQUAL(budget_cost(MILLISECONDS, 25, 1), 4 * MILLISECONDS);
  EXPECT_EQUAL(budget_cost(MILLISECONDS, 25, 4), 1 * MILLISECONDS);
}

TEST(idle_time_is_saved_for_one_window_only) {
  int64_t long_ago = START - 100 * SECONDS;
  EXPECT_EQUAL(budget_spend(long_ago, MILLISECONDS, START), START - BUDGET_WINDOW + MILLISECONDS);
  EXPECT_EQUAL(budget_remaining(long_ago, 50, START), BUDGET_WINDOW);
  EXPECT_EQUAL(budget_remaining(START + MILLISECONDS, 50, START), 0);
}

TEST(a_pause_ends_as_soon_as_the_job_is_within_its_budget) {
  struct budget budget = {.earned_at = START + MILLISECONDS};
  budget.paused_since = budget_paused_since(budget, EXACT, START);
  EXPECT_EQUAL(budget.paused_since, START);

  EXPECT_EQUAL(budget_paused_since(budget, EXACT, budget.earned_at - 1), START);
  EXPECT_EQUAL(budget_paused_since(budget, EXACT, budget.earned_at), 0);
}

TEST(a_pause_lasts_until_the_job_is_a_margin_under_its_budget) {
  struct budget budget = {.earned_at = START + MILLISECONDS, .paused_since = START};
  struct budget_pacing pacing = {.margin_ns = MILLISECONDS};
  int64_t resume_at = budget.earned_at + MILLISECONDS;

  EXPECT_EQUAL(budget_paused_since(budget, pacing, resume_at - 1), START);
  EXPECT_EQUAL(budget_paused_since(budget, pacing, resume_at), 0);
}

static int64_t margin_of(int64_t step_ns, int64_t waited_at) {
  return budget_choose_pacing(&(struct steps){.length_ns = step_ns}, false, 50, waited_at, START).margin_ns;
}

TEST(longer_steps_and_collectives_get_fewer_and_longer_pauses) {
  EXPECT_EQUAL(margin_of(0, 0), 0);
  EXPECT_EQUAL(margin_of(140 * MICROSECONDS, 0), 70 * MICROSECONDS);
  EXPECT_EQUAL(margin_of(7 * MILLISECONDS, 0), BUDGET_LONGEST_MARGIN);
  EXPECT_EQUAL(margin_of(SECONDS, 0), BUDGET_LONGEST_MARGIN);

  EXPECT_EQUAL(margin_of(0, START), BUDGET_COLLECTIVE_MARGIN);
  EXPECT_EQUAL(margin_of(0, START - BUDGET_COLLECTIVE_MEMORY), 0);
}

/* Runs steps of work_ns, which are estimated as `steps` says, for 10 s after any savings are spent. Returns the busy
 * time in thousandths of the whole, and sets *longest_step_ns. */
static int64_t simulate_steps(int limit_percent, int64_t work_ns, struct steps steps, int64_t *longest_step_ns) {
  const int64_t tick_ns = 50 * MICROSECONDS;
  const int64_t duration = 10 * SECONDS;
  struct budget budget = {.earned_at = START - BUDGET_LONGEST_MARGIN};
  int64_t step_began = START;
  int64_t busy_ns = 0;
  *longest_step_ns = 0;

  for (int64_t now = START; now < START + duration; now += tick_ns) {
    bool is_between_steps = busy_ns % work_ns == 0;
    struct budget_pacing pacing = budget_choose_pacing(&steps, is_between_steps, limit_percent, 0, now);
    budget.paused_since = budget_paused_since(budget, pacing, now);
    if (budget.paused_since != 0) {
      continue;
    }

    budget.earned_at = budget_spend(budget.earned_at, budget_cost(tick_ns, limit_percent, 1), now);
    busy_ns += tick_ns;
    if (busy_ns % work_ns == 0) {
      *longest_step_ns = max_i64(*longest_step_ns, now - step_began);
      step_began = now;
    }
  }
  return 1000 * busy_ns / duration;
}

TEST(steps_of_a_few_milliseconds_are_all_slowed_alike) {
  const int64_t work_ns = 3500 * MICROSECONDS;
  struct steps steps = {.length_ns = work_ns};

  for (int limit = 5; limit < 100; limit += 5) {
    int64_t longest_step_ns;
    EXPECT_BETWEEN(simulate_steps(limit, work_ns, steps, &longest_step_ns), 10 * limit - 2, 10 * limit + 2);

    int64_t mean_step_ns = work_ns * 100 / limit;
    EXPECT_BETWEEN(longest_step_ns, mean_step_ns * 98 / 100, mean_step_ns * 102 / 100);
  }
}

TEST(a_step_that_does_not_end_still_keeps_to_the_ceiling) {
  struct steps steps = {.length_ns = 7 * MILLISECONDS};
  int64_t longest_step_ns;
  EXPECT_BETWEEN(simulate_steps(25, 3600 * SECONDS, steps, &longest_step_ns), 248, 252);
}

TEST(overrun_is_bounded) {
  EXPECT_EQUAL(budget_spend(START, 3600 * SECONDS, START), START + BUDGET_MAX_OVERRUN);
}

TEST(garbage_in_the_budget_pauses_nobody) {
  const int64_t garbage[] = {INT64_MIN, -1, 1, START + 3600 * SECONDS, INT64_MAX};
  for (size_t i = 0; i < sizeof garbage / sizeof *garbage; i++) {
    struct budget budget = {.earned_at = garbage[i], .paused_since = garbage[i]};
    EXPECT_EQUAL(budget_paused_since(budget, EXACT, START), 0);
    EXPECT_EQUAL(budget_remaining(garbage[i], 50, START), BUDGET_WINDOW);
    EXPECT_FALSE(lease_is_current(garbage[i], START));
  }
}

TEST(a_stopped_process_counts_only_a_bounded_gap) {
  EXPECT_EQUAL(sampling_busy_time(START, true, 0, START + 60 * SECONDS), SAMPLING_MAX_GAP);
}

TEST(a_long_launch_counts_until_its_expected_end) {
  int64_t now = START + MILLISECONDS;
  EXPECT_EQUAL(sampling_busy_time(START, false, START + 300 * MICROSECONDS, now), 300 * MICROSECONDS);
  EXPECT_EQUAL(sampling_busy_time(START, false, now + SECONDS, now), MILLISECONDS);
  EXPECT_EQUAL(sampling_busy_time(START, false, 0, now), 0);
}
