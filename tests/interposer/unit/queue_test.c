#include "interposer/compute/policy/catch_up.h"
#include "interposer/compute/policy/queue.h"
#include "unit.h"

static struct queue queue_of(int batches, int launches_in_each, int64_t launch_ns) {
  struct queue queue = {.launch_ns = launch_ns, .batch_size = launches_in_each};
  for (int i = 0; i < batches; i++) {
    queue_push(&queue, launches_in_each);
  }
  return queue;
}

TEST(a_full_ring_loses_no_launch) {
  struct queue queue = queue_of(QUEUE_MAX_BATCHES + 10, 3, 0);
  EXPECT_EQUAL(queue_batches(&queue), QUEUE_MAX_BATCHES);
  EXPECT_EQUAL(queue.queued_launches, 3 * (QUEUE_MAX_BATCHES + 10));

  while (!queue_is_empty(&queue)) {
    queue_pop(&queue);
  }
  EXPECT_EQUAL(queue.queued_launches, 0);
  EXPECT_EQUAL(queue.finished_launches, 3 * (QUEUE_MAX_BATCHES + 10));
}

TEST(a_queue_is_kept_to_the_remaining_budget) {
  struct queue ten_ms = queue_of(10, 1, MILLISECONDS);
  EXPECT_FALSE(queue_is_too_long(&ten_ms, 10 * MILLISECONDS));
  EXPECT_TRUE(queue_is_too_long(&ten_ms, 9 * MILLISECONDS));
}

TEST(some_work_may_always_be_queued) {
  struct queue one_long_kernel = queue_of(1, 1, SECONDS);
  struct queue four_ms = queue_of(4, 1, MILLISECONDS);
  EXPECT_FALSE(queue_is_too_long(&one_long_kernel, 0));
  EXPECT_FALSE(queue_is_too_long(&four_ms, 0));
}

TEST(unmeasured_work_stays_shallow) {
  struct queue queue = queue_of(3, 1, 0);
  EXPECT_TRUE(queue_is_too_long(&queue, SECONDS));
  EXPECT_EQUAL(queue_next_batch_size(&queue, false), 1);
  EXPECT_EQUAL(queue_next_batch_size(&queue, true), 2);
}

TEST(batches_settle_at_about_a_millisecond) {
  const struct {
    int64_t launch_ns;
    int batch_size;
  } cases[] = {{MICROSECONDS, QUEUE_MAX_BATCH_SIZE}, {100 * MICROSECONDS, 10}, {20 * MILLISECONDS, 1}};

  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    struct queue queue = {0};
    int64_t busy_ns = 0;
    for (int batch = 0; batch < 50; batch++) {
      queue.batch_size = queue_next_batch_size(&queue, false);
      queue_push(&queue, queue.batch_size);
      busy_ns += queue.batch_size * cases[i].launch_ns;
      queue_pop(&queue);
      queue_estimate_launch_time(&queue, busy_ns);
    }
    EXPECT_EQUAL(queue.launch_ns, cases[i].launch_ns);
    EXPECT_EQUAL(queue.batch_size, cases[i].batch_size);
  }
}

TEST(the_estimate_rises_at_once_and_falls_by_steps) {
  struct queue queue = {.launch_ns = MICROSECONDS, .finished_launches = 1};
  queue_estimate_launch_time(&queue, 20 * MILLISECONDS);
  EXPECT_EQUAL(queue.launch_ns, 20 * MILLISECONDS);

  queue.finished_launches = 1000;
  queue_estimate_launch_time(&queue, 21 * MILLISECONDS);
  EXPECT_EQUAL(queue.launch_ns, 5 * MILLISECONDS);
}

TEST(the_wait_for_a_queue_is_bounded) {
  struct queue short_queue = queue_of(2, 1, MILLISECONDS);
  struct queue long_queue = queue_of(2, 1, 3600 * SECONDS);
  EXPECT_EQUAL(queue_wait_timeout(&short_queue), QUEUE_MIN_TIMEOUT);
  EXPECT_EQUAL(queue_wait_timeout(&long_queue), QUEUE_MAX_TIMEOUT);
}

TEST(catching_up_overshoots_by_at_most_half) {
  for (int needed = 1; needed < 1000; needed++) {
    struct catch_up state = {0};
    int launched = 0;
    while (launched < needed) {
      launched += catch_up_next_step(&state, START);
    }
    EXPECT_BETWEEN(launched, needed, needed + needed / 2);
    EXPECT_EQUAL(catch_up_next_step(&state, START + SECONDS), 1); /* another stall starts afresh */
  }
}

TEST(only_a_living_peer_with_lasting_work_is_stalled) {
  int64_t paused_since = START;
  int64_t now = START + 100 * MILLISECONDS;
  struct lease stalled = {.busy_until = now + LEASE_DURATION, .busy_since = START};
  struct lease just_begun = {.busy_until = now + LEASE_DURATION, .busy_since = now - 10 * MILLISECONDS};
  struct lease killed = {.busy_until = now - 1, .busy_since = START};

  EXPECT_TRUE(catch_up_peer_is_stalled(stalled, paused_since, START, now));
  EXPECT_FALSE(catch_up_peer_is_stalled(just_begun, paused_since, START, now));
  EXPECT_FALSE(catch_up_peer_is_stalled(killed, paused_since, START, now));

  int64_t idle_just_now = now - MILLISECONDS;
  EXPECT_FALSE(catch_up_peer_is_stalled(stalled, paused_since, idle_just_now, now));
}

TEST(own_work_is_stalled_only_after_the_delay) {
  EXPECT_FALSE(catch_up_own_work_is_stalled(START, START, START + CATCH_UP_OWN_DELAY));
  EXPECT_TRUE(catch_up_own_work_is_stalled(START, START, START + CATCH_UP_OWN_DELAY + 1));
}
