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
