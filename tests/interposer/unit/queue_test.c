#include "interposer/compute/policy/queue.h"
#include "unit.h"

static struct queue queue_of(int batches, int64_t each_ns, bool may_wait) {
  struct queue queue = {.head_since = START};
  for (int i = 0; i < batches; i++) {
    queue_push(&queue, queue_short_launches(each_ns, may_wait));
  }
  return queue;
}

static struct estimate estimate_of(int timings, bool may_wait, int64_t each_ns) {
  struct estimate estimate = {0};
  for (int i = 0; i < timings; i++) {
    estimate_learn(&estimate, may_wait, each_ns);
  }
  return estimate;
}

TEST(a_full_ring_loses_no_work) {
  struct queue queue = queue_of(QUEUE_MAX_BATCHES + 10, MILLISECONDS, false);
  EXPECT_EQUAL(queue_batches(&queue), QUEUE_MAX_BATCHES);
  EXPECT_EQUAL(queue_remaining(&queue, START), (QUEUE_MAX_BATCHES + 10) * MILLISECONDS);

  while (!queue_is_empty(&queue)) {
    queue_pop(&queue, START);
  }
  EXPECT_EQUAL(queue.queued_ns, 0);
}

TEST(only_the_head_of_a_queue_is_taken_to_progress) {
  struct queue queue = queue_of(3, MILLISECONDS, false);
  EXPECT_EQUAL(queue_remaining(&queue, START + 400 * MICROSECONDS), 2600 * MICROSECONDS);
  EXPECT_EQUAL(queue_remaining(&queue, START + SECONDS), 2 * MILLISECONDS);
}

TEST(a_lone_queue_is_kept_to_the_remaining_budget) {
  struct queue ten_ms = queue_of(10, MILLISECONDS, false);
  EXPECT_FALSE(queue_is_too_long(&ten_ms, queue_choose_limits(QUEUE_ALONE, 10 * MILLISECONDS), START));
  EXPECT_TRUE(queue_is_too_long(&ten_ms, queue_choose_limits(QUEUE_ALONE, 9 * MILLISECONDS), START));
  EXPECT_EQUAL(queue_choose_limits(QUEUE_ALONE, INT64_MAX).queued_ns, 25 * MILLISECONDS);
}

TEST(below_a_higher_priority_a_kernel_is_launched_as_the_last_one_ends) {
  struct queue_limits limits = queue_choose_limits(QUEUE_BELOW_HIGHER_PRIORITY, INT64_MAX);
  struct queue one_kernel = queue_of(1, MILLISECONDS, false);

  EXPECT_TRUE(queue_is_too_long(&one_kernel, limits, START + 800 * MICROSECONDS));
  EXPECT_FALSE(queue_is_too_long(&one_kernel, limits, START + 990 * MICROSECONDS));
}

TEST(a_head_that_waits_lets_ever_more_launches_through) {
  struct queue_limits limits = queue_choose_limits(QUEUE_BESIDE_OTHERS, 0);
  struct queue queue = queue_of(100, 10 * MILLISECONDS, true);
  EXPECT_FALSE(queue_relieve(&queue, START, START + 100 * MILLISECONDS));

  int steps = 0;
  for (int64_t now = START; queue_is_too_long(&queue, limits, now); steps++) {
    EXPECT_TRUE(queue_relieve(&queue, now, now + 300 * MILLISECONDS));
    now += 300 * MILLISECONDS;
  }
  EXPECT_EQUAL(steps, 3);

  queue_pop(&queue, START + SECONDS);
  EXPECT_TRUE(queue_is_too_long(&queue, limits, START + SECONDS));
}

TEST(a_head_that_is_often_preempted_is_found_waiting_by_the_time_that_it_had) {
  struct queue queue = queue_of(100, 10 * MILLISECONDS, true);

  int64_t now = START;
  while (!queue_relieve(&queue, START, now)) {
    now += 10 * MILLISECONDS;
    queue_postpone(&queue, 5 * MILLISECONDS, now);
  }
  EXPECT_EQUAL(now - START, 510 * MILLISECONDS);
}

TEST(a_head_that_is_always_found_preempted_is_relieved_a_second_late) {
  struct queue queue = queue_of(100, 10 * MILLISECONDS, true);

  int64_t now = START;
  while (!queue_relieve(&queue, START, now) && now < START + 10 * SECONDS) {
    now += 10 * MILLISECONDS;
    queue_postpone(&queue, 10 * MILLISECONDS, now);
  }
  EXPECT_EQUAL(now - START, 1260 * MILLISECONDS);
}

TEST(late_work_is_waiting_at_once_only_if_it_could_be_a_collective) {
  struct batch collective = queue_short_launches(MILLISECONDS, true);
  struct batch kernel = queue_short_launches(MILLISECONDS, false);

  EXPECT_EQUAL(queue_progress_of(&collective, 2 * MILLISECONDS), QUEUE_WORKING);
  EXPECT_EQUAL(queue_progress_of(&collective, 10 * MILLISECONDS), QUEUE_WAITING);
  EXPECT_EQUAL(queue_progress_of(&kernel, 10 * MILLISECONDS), QUEUE_LATE);
  EXPECT_EQUAL(queue_progress_of(&kernel, SECONDS), QUEUE_WAITING);
}

TEST(medium_work_joins_a_batch_only_if_no_equal_or_ceiling_needs_it_timed) {
  struct estimate unknown = estimate_of(2, false, 300 * MICROSECONDS);
  struct estimate known_medium = estimate_of(3, false, 300 * MICROSECONDS);
  struct estimate known_long = estimate_of(3, false, MILLISECONDS);

  EXPECT_FALSE(estimate_allows_joining(&unknown));
  EXPECT_TRUE(estimate_allows_joining(&known_medium));
  EXPECT_FALSE(estimate_allows_joining(&known_long));

  EXPECT_TRUE(queue_choose_limits(QUEUE_ALONE, INT64_MAX).joins_medium_work);
  EXPECT_TRUE(queue_choose_limits(QUEUE_ABOVE_OTHERS, INT64_MAX).joins_medium_work);
  EXPECT_FALSE(queue_choose_limits(QUEUE_ALONE, 10 * MILLISECONDS).joins_medium_work);
  EXPECT_FALSE(queue_choose_limits(QUEUE_BESIDE_OTHERS, INT64_MAX).joins_medium_work);
  EXPECT_FALSE(queue_choose_limits(QUEUE_BELOW_HIGHER_PRIORITY, INT64_MAX).joins_medium_work);
}

TEST(only_work_that_is_known_to_be_short_is_batched) {
  struct estimate unknown = estimate_of(2, false, 10 * MICROSECONDS);
  struct estimate known_short = estimate_of(3, false, 10 * MICROSECONDS);
  struct estimate known_long = estimate_of(3, false, MILLISECONDS);

  EXPECT_FALSE(estimate_allows_batching(&unknown));
  EXPECT_TRUE(estimate_allows_batching(&known_short));
  EXPECT_FALSE(estimate_allows_batching(&known_long));

  estimate_distrust(&known_short);
  EXPECT_FALSE(estimate_allows_batching(&known_short));
}

TEST(the_time_to_load_a_kernel_is_forgotten) {
  struct estimate estimate = estimate_of(1, false, 50 * MILLISECONDS);
  estimate_learn(&estimate, false, 10 * MICROSECONDS);
  EXPECT_EQUAL(estimate_typical(&estimate), 10 * MICROSECONDS);
}

TEST(a_wait_for_a_peer_does_not_count_as_a_collectives_own_time) {
  struct estimate estimate = estimate_of(3, true, 20 * MICROSECONDS);
  estimate_learn(&estimate, true, 80 * MILLISECONDS);

  EXPECT_BETWEEN(estimate_typical(&estimate), 20 * MICROSECONDS, 100 * MICROSECONDS);
  EXPECT_FALSE(estimate_allows_batching(&estimate));
}

TEST(a_kernel_that_once_lost_a_time_slice_is_batched_again) {
  struct estimate estimate = estimate_of(3, true, 5 * MICROSECONDS);
  estimate_learn(&estimate, true, 10 * MILLISECONDS);

  for (int timing = 0; timing < 100; timing++) {
    estimate_learn(&estimate, true, 5 * MICROSECONDS);
  }
  EXPECT_TRUE(estimate_allows_batching(&estimate));
}
