#include "interposer/compute/policy/steps.h"
#include "interposer/core/duration.h"
#include "unit.h"

/* A process that keeps the GPU busy with equal steps. */
struct stepper {
  struct steps steps;
  struct step_totals totals;
  int64_t now;
};

static void run_steps(struct stepper *stepper, int64_t step_ns, int64_t blocked_ns, int64_t duration_ns) {
  for (int64_t end = stepper->now + duration_ns; stepper->now < end;) {
    stepper->now += step_ns;
    stepper->totals.waits++;
    stepper->totals.queued_ns += step_ns;
    stepper->totals.turn_ns += step_ns;
    stepper->totals.busy_ns += step_ns;
    stepper->totals.blocked_ns += blocked_ns;
    steps_update(&stepper->steps, stepper->totals, stepper->now);
  }
}

TEST(a_change_of_steps_is_seen_within_a_tenth_of_a_second) {
  struct stepper stepper = {.now = START};

  run_steps(&stepper, 4 * MILLISECONDS, 10 * MICROSECONDS, SECONDS);
  EXPECT_EQUAL(stepper.steps.length_ns, 4 * MILLISECONDS);
  EXPECT_EQUAL(stepper.steps.is_launch_bound, true);

  run_steps(&stepper, 100 * MICROSECONDS, 90 * MICROSECONDS, 100 * MILLISECONDS);
  EXPECT_EQUAL(stepper.steps.length_ns, 100 * MICROSECONDS);
  EXPECT_FALSE(stepper.steps.is_launch_bound);
}

TEST(neither_high_estimates_nor_shared_turns_lengthen_a_step) {
  struct steps tiny_kernels = {0};
  steps_update(&tiny_kernels, (struct step_totals){.waits = 25, .queued_ns = SECONDS, .turn_ns = SECONDS / 10}, START);
  EXPECT_EQUAL(tiny_kernels.length_ns, 4 * MILLISECONDS);

  struct steps shared_turn = {0};
  steps_update(&shared_turn, (struct step_totals){.waits = 25, .queued_ns = SECONDS / 10, .turn_ns = SECONDS}, START);
  EXPECT_EQUAL(shared_turn.length_ns, 4 * MILLISECONDS);
}

TEST(waiting_for_time_slices_does_not_change_whether_it_is_launch_bound) {
  for (int is_launch_bound = 0; is_launch_bound <= 1; is_launch_bound++) {
    struct stepper stepper = {.now = START, .steps.is_launch_bound = is_launch_bound};
    run_steps(&stepper, 5 * MILLISECONDS, 3 * MILLISECONDS, SECONDS);
    EXPECT_EQUAL(stepper.steps.is_launch_bound, is_launch_bound);
  }
}

TEST(a_process_that_is_not_seen_to_wait_has_unknown_steps) {
  struct stepper stepper = {.now = START};
  run_steps(&stepper, 100 * MILLISECONDS, 0, SECONDS);

  stepper.totals.queued_ns += SECONDS;
  steps_update(&stepper.steps, stepper.totals, stepper.now + 500 * MILLISECONDS);
  EXPECT_EQUAL(stepper.steps.length_ns, 100 * MILLISECONDS);

  steps_update(&stepper.steps, stepper.totals, stepper.now + SECONDS);
  EXPECT_EQUAL(stepper.steps.length_ns, 0);
}
