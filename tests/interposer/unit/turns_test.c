/* Properties of the scheduling policy, on a simulated GPU. Shares are in thousandths of the GPU's time. */
#include "simulation.h"
#include "unit.h"

#define SEEDS 12

static int64_t share_of(const struct simulated_process *process, int64_t duration_ns) {
  return 1000 * process->worked_ns / duration_ns;
}

static int64_t random_kernel(uint64_t *seed) {
  const int64_t lengths[] = {10 * MICROSECONDS, 300 * MICROSECONDS, 2 * MILLISECONDS, 20 * MILLISECONDS};
  return lengths[random_below(seed, sizeof lengths / sizeof *lengths)];
}

/* Adds 2 to 8 tenants of normal priority, whose shares are at least 5 and add up to 100. */
static void add_random_tenants(struct simulation *simulation, uint64_t *seed) {
  int count = 2 + (int)random_below(seed, SIMULATION_MAX_PROCESSES - 1);
  int spare_percent = 100 - 5 * count;

  for (int index = 0; index < count; index++) {
    int extra_percent = index == count - 1 ? spare_percent : (int)random_below(seed, spare_percent + 1);
    spare_percent -= extra_percent;
    simulation_add(simulation, PRIORITY_NORMAL, 5 + extra_percent, random_kernel(seed));
  }
}

static void expect_shares_to_converge(struct simulation *simulation) {
  const int64_t duration = 3 * SECONDS;
  simulation_run(simulation, duration);

  for (int index = 0; index < simulation->count; index++) {
    const struct simulated_process *process = &simulation->processes[index];
    int wanted = 10 * process->contender.row.share_percent;
    EXPECT_BETWEEN(share_of(process, duration), wanted - 25, wanted + 25);
    EXPECT_BETWEEN(process->longest_wait_ns, 0, TURNS_MAX_WAIT / 2);
  }
}

TEST(shares_converge_and_no_equal_starves) {
  for (uint64_t first_seed = 1; first_seed <= SEEDS; first_seed++) {
    uint64_t seed = first_seed;
    struct simulation simulation = {.now = START};
    add_random_tenants(&simulation, &seed);
    expect_shares_to_converge(&simulation);
  }
}

TEST(a_large_share_has_longer_turns_and_not_more_of_them) {
  struct simulation simulation = {.now = START};
  simulation_add(&simulation, PRIORITY_NORMAL, 20, 300 * MICROSECONDS);
  simulation_add(&simulation, PRIORITY_NORMAL, 30, 300 * MICROSECONDS);
  struct simulated_process *largest = simulation_add(&simulation, PRIORITY_NORMAL, 50, 300 * MICROSECONDS);

  simulation_run(&simulation, 1200 * MILLISECONDS);
  EXPECT_BETWEEN(largest->waits, 60, 100);
}

TEST(no_order_of_deaths_blocks_the_rest) {
  const int64_t duration = 200 * MILLISECONDS;

  for (uint64_t first_seed = 1; first_seed <= 4 * SEEDS; first_seed++) {
    uint64_t seed = first_seed;
    struct simulation simulation = {.now = START};
    for (int index = 0; index < SIMULATION_MAX_PROCESSES; index++) {
      simulation_add(&simulation, (enum priority)random_below(&seed, 3), 0, random_kernel(&seed));
    }

    for (int alive = simulation.count; alive > 1;) {
      simulation_run(&simulation, random_below(&seed, 30 * MILLISECONDS));
      struct simulated_process *victim = &simulation.processes[random_below(&seed, simulation.count)];
      if (victim->is_stopped) {
        continue;
      }
      victim->is_stopped = true;
      alive--;

      simulation_run(&simulation, duration);
      int64_t worked_ns = 0;
      for (int index = 0; index < simulation.count; index++) {
        worked_ns += simulation.processes[index].worked_ns;
      }
      EXPECT_BETWEEN(duration - worked_ns, 0, LEASE_DURATION + 5 * MILLISECONDS);
    }
  }
}

TEST(shares_recover_from_a_table_of_garbage) {
  for (uint64_t first_seed = 1; first_seed <= SEEDS; first_seed++) {
    uint64_t seed = first_seed;
    struct simulation simulation = {.now = START};
    add_random_tenants(&simulation, &seed);

    /* The rows stay live, or they would simply be ignored. */
    for (int round = 0; round < 100; round++) {
      struct row *row = &simulation.table[random_below(&seed, simulation.count)];
      for (size_t byte = 0; byte < sizeof *row; byte++) {
        ((unsigned char *)row)[byte] = (unsigned char)random_below(&seed, 256);
      }
      row->magic = ROW_MAGIC;
      row->priority = (int32_t)random_below(&seed, 3);
      row->tenant = (uint64_t)random_below(&seed, simulation.count + 1);
      row->registered_until = simulation.now + LEASE_REGISTRATION;
      row->claims[RESOURCE_COMPUTE].running_until = simulation.now + LEASE_DURATION;
      simulation_run(&simulation, MILLISECONDS);
    }

    simulation_run(&simulation, 3 * SECONDS);
    expect_shares_to_converge(&simulation);
  }
}

TEST(a_high_priority_never_waits_and_a_lower_one_gets_the_rest) {
  struct simulation simulation = {.now = START};
  struct simulated_process *trainer = simulation_add(&simulation, PRIORITY_NORMAL, 0, 300 * MICROSECONDS);
  struct simulated_process *server = simulation_add(&simulation, PRIORITY_HIGH, 0, MILLISECONDS);
  server->think_ns = 7 * MILLISECONDS;

  simulation_run(&simulation, SECONDS);
  EXPECT_EQUAL(server->longest_wait_ns, 0);
  EXPECT_BETWEEN(share_of(server, SECONDS), 118, 125);
  EXPECT_BETWEEN(share_of(trainer, SECONDS), 840, 882);
}

TEST(a_launch_bound_high_priority_keeps_its_turn_across_gaps) {
  struct simulation simulation = {.now = START};
  struct simulated_process *server = simulation_add(&simulation, PRIORITY_HIGH, 0, SIMULATION_STEP);
  struct simulated_process *trainer = simulation_add(&simulation, PRIORITY_NORMAL, 0, MILLISECONDS);
  turns_describe_steps(&server->contender, &(struct steps){.is_launch_bound = true});

  server->think_ns = 300 * MICROSECONDS;
  simulation_run(&simulation, 100 * MILLISECONDS);
  EXPECT_EQUAL(trainer->worked_ns, 0);

  server->think_ns = SECONDS;
  simulation_run(&simulation, 100 * MILLISECONDS);
  EXPECT_BETWEEN(trainer->worked_ns, 99 * MILLISECONDS, 100 * MILLISECONDS);
}

TEST(queued_work_stops_while_a_higher_priority_is_active_but_for_a_second_at_most) {
  struct row self = {.tenant = 1, .priority = PRIORITY_NORMAL};
  struct row other = {.magic = ROW_MAGIC, .tenant = 2};
  struct table_view table = {.rows = &other, .count = 1, .own_index = -1};

  const struct {
    int64_t at_ms;
    enum priority priority;
    bool is_active;
    bool stops;
  } moments[] = {
      {0, PRIORITY_LOW, true, false},     {1, PRIORITY_NORMAL, true, false},   {2, PRIORITY_HIGH, false, false},
      {3, PRIORITY_HIGH, true, true},     {1002, PRIORITY_HIGH, true, true},   {1003, PRIORITY_HIGH, true, false},
      {5000, PRIORITY_HIGH, true, false}, {5001, PRIORITY_HIGH, false, false}, {5002, PRIORITY_HIGH, true, true},
  };

  int64_t preempted_at = 0;
  for (size_t i = 0; i < sizeof moments / sizeof *moments; i++) {
    int64_t now = START + moments[i].at_ms * MILLISECONDS;
    other.priority = (int32_t)moments[i].priority;
    other.registered_until = now + 1;
    other.claims[RESOURCE_COMPUTE].running_until = moments[i].is_active ? now + 1 : 0;

    EXPECT_EQUAL(turns_preempt(&self, table, &preempted_at, now), moments[i].stops);
  }
}

TEST(a_low_priority_gets_a_short_turn_every_second) {
  struct simulation simulation = {.now = START};
  struct simulated_process *high = simulation_add(&simulation, PRIORITY_HIGH, 0, 300 * MICROSECONDS);
  struct simulated_process *low = simulation_add(&simulation, PRIORITY_LOW, 0, 300 * MICROSECONDS);

  simulation_run(&simulation, 10 * SECONDS);
  EXPECT_EQUAL(low->longest_wait_ns, TURNS_MAX_WAIT);
  EXPECT_BETWEEN(share_of(high, 10 * SECONDS), 995, 999);
}

TEST(a_tenant_of_short_steps_keeps_up_beside_a_full_queue) {
  struct simulation simulation = {.now = START};
  struct simulated_process *steps = simulation_add(&simulation, PRIORITY_NORMAL, 50, 400 * MICROSECONDS);
  simulation_add(&simulation, PRIORITY_NORMAL, 50, 5 * MILLISECONDS);
  steps->think_ns = 100 * MICROSECONDS;

  /* Alone it would use 800. */
  simulation_run(&simulation, 3 * SECONDS);
  EXPECT_BETWEEN(share_of(steps, 3 * SECONDS), 385, 420);
}

static struct simulated_process *add_stepping(struct simulation *simulation, int64_t step_ns) {
  struct simulated_process *process = simulation_add(simulation, PRIORITY_NORMAL, 0, step_ns);
  process->step_kernels = 1;
  turns_describe_steps(&process->contender, &(struct steps){.length_ns = step_ns});
  return process;
}

TEST(a_long_step_waits_for_about_its_own_length) {
  for (int64_t step_ns = 2 * MILLISECONDS; step_ns <= 6 * MILLISECONDS; step_ns += 500 * MICROSECONDS) {
    struct simulation simulation = {.now = START};
    struct simulated_process *victim = add_stepping(&simulation, step_ns);
    struct simulated_process *neighbour = add_stepping(&simulation, 150 * MICROSECONDS);

    simulation_run(&simulation, 100 * MILLISECONDS);
    simulation_run(&simulation, SECONDS);
    EXPECT_BETWEEN(victim->longest_wait_ns, 0, step_ns + 500 * MICROSECONDS);
    EXPECT_BETWEEN(share_of(victim, SECONDS), 470, 510);
    EXPECT_BETWEEN(share_of(neighbour, SECONDS), 470, 510);
  }
}

/* A neighbour's step waits for both steps of a double turn, so one in a hundred decides its p99. */
TEST(equals_with_long_steps_alternate_although_the_steps_vary) {
  for (enum resource resource = RESOURCE_COMPUTE; resource <= RESOURCE_COPY_IN; resource++) {
    for (int64_t step_ns = 4 * MILLISECONDS; step_ns <= 6 * MILLISECONDS; step_ns += 250 * MICROSECONDS) {
      struct simulation simulation = {.now = START};
      for (int i = 0; i < 2; i++) {
        struct simulated_process *process = add_stepping(&simulation, step_ns);
        process->resource = resource;
        process->jitter_ns = step_ns / 20;
      }

      simulation_run(&simulation, 100 * MILLISECONDS);
      simulation_run(&simulation, 5 * SECONDS);
      for (struct simulated_process *process = simulation.processes; process < simulation.processes + 2; process++) {
        EXPECT_BETWEEN(process->double_turns, 0, 2); /* of 400 to 600 */
        EXPECT_BETWEEN(share_of(process, 5 * SECONDS), 485, 505);
      }
    }
  }
}

TEST(shares_hold_between_tenants_with_long_steps) {
  for (enum resource resource = RESOURCE_COMPUTE; resource <= RESOURCE_COPY_IN; resource++) {
    for (int share = 10; share < 50; share += 5) {
      struct simulation simulation = {.now = START};
      struct simulated_process *small = add_stepping(&simulation, 5 * MILLISECONDS);
      struct simulated_process *large = add_stepping(&simulation, 3 * MILLISECONDS);
      small->contender.row.share_percent = share;
      small->resource = resource;
      large->resource = resource;

      simulation_run(&simulation, 5 * SECONDS);
      EXPECT_BETWEEN(share_of(small, 5 * SECONDS), 10 * share - 10, 10 * share + 10);
      EXPECT_BETWEEN(share_of(large, 5 * SECONDS), 985 - 10 * share, 1010 - 10 * share);
    }
  }
}

TEST(a_step_of_many_kernels_takes_about_twice_its_length_beside_an_equal) {
  for (int64_t step_ns = 2 * MILLISECONDS; step_ns <= 12 * MILLISECONDS; step_ns += 500 * MICROSECONDS) {
    struct simulation simulation = {.now = START};
    struct simulated_process *victim = add_stepping(&simulation, step_ns);
    victim->kernel_ns = SIMULATION_STEP;
    victim->step_kernels = (int)(step_ns / victim->kernel_ns);
    add_stepping(&simulation, 150 * MICROSECONDS);

    simulation_run(&simulation, 200 * MILLISECONDS);
    simulation_run(&simulation, SECONDS);
    EXPECT_BETWEEN(victim->longest_step_ns, 2 * step_ns - MILLISECONDS, step_ns * 9 / 4);
    EXPECT_BETWEEN(share_of(victim, SECONDS), 470, 510);
  }
}

TEST(a_turn_lingers_from_the_end_of_work_that_no_update_saw) {
  struct contender self = {.row = {.magic = ROW_MAGIC, .tenant = 1}};
  struct table_view table = {.own_index = -1};
  turns_request(&self, table, RESOURCE_COMPUTE, 0, START, START);

  turns_note_work(&self, RESOURCE_COMPUTE, START + 200 * MICROSECONDS);
  turns_update(&self, table, RESOURCE_COMPUTE, false, false, START + 300 * MICROSECONDS);
  EXPECT_EQUAL(self.memory[RESOURCE_COMPUTE].has_turn, true);

  turns_update(&self, table, RESOURCE_COMPUTE, false, false, START + 400 * MICROSECONDS);
  EXPECT_EQUAL(self.memory[RESOURCE_COMPUTE].has_turn, false);
}

/* Runs for about a duration, in which the host now and then holds a process up for longer than its turn lingers.
 * Returns the exact duration. */
static int64_t run_with_gaps(struct simulation *simulation, struct simulated_process *process, int64_t mean_interval,
                             int64_t duration) {
  uint64_t seed = 1;
  int64_t began = simulation->now;

  simulation_run(simulation, 0);
  while (simulation->now - began < duration) {
    simulation_continue(simulation, random_below(&seed, 2 * mean_interval));
    process->think_ns = 600 * MICROSECONDS;
    simulation_continue(simulation, process->kernel_ns);
    process->think_ns = 0;
  }
  return simulation->now - began;
}

TEST(a_neighbour_that_loses_a_turn_makes_up_for_it_gradually) {
  const int64_t steps[] = {3 * MILLISECONDS, 6 * MILLISECONDS, 20 * MILLISECONDS};

  for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
    struct simulation simulation = {.now = START};
    struct simulated_process *victim = add_stepping(&simulation, steps[i]);
    struct simulated_process *neighbour = add_stepping(&simulation, 150 * MICROSECONDS);

    simulation_run(&simulation, 200 * MILLISECONDS);
    int64_t duration = run_with_gaps(&simulation, neighbour, 8 * steps[i], 200 * steps[i]);
    EXPECT_BETWEEN(victim->longest_wait_ns, 0, steps[i] * 4 / 3 + 400 * MICROSECONDS);
    EXPECT_BETWEEN(share_of(victim, duration), 470, 520);
    EXPECT_BETWEEN(share_of(neighbour, duration), 470, 520);
  }
}

/* Adds a tenant that keeps the GPU busy for half of its time when it is alone. */
static struct simulated_process *add_launch_bound(struct simulation *simulation, int64_t step_ns) {
  struct simulated_process *process = simulation_add(simulation, PRIORITY_NORMAL, 0, SIMULATION_STEP);
  process->think_ns = SIMULATION_STEP;
  turns_describe_steps(&process->contender, &(struct steps){.length_ns = step_ns, .is_launch_bound = true});
  return process;
}

TEST(launch_bound_equals_run_together_unless_one_has_short_steps) {
  struct simulation together = {.now = START};
  struct simulated_process *first = add_launch_bound(&together, 3 * MILLISECONDS);
  add_launch_bound(&together, 3 * MILLISECONDS);

  /* The later to arrive has a credit to use up first. */
  simulation_run(&together, 100 * MILLISECONDS);
  simulation_run(&together, SECONDS);
  EXPECT_BETWEEN(share_of(first, SECONDS), 330, 500);
  EXPECT_EQUAL(first->longest_wait_ns, 0);

  const int64_t short_steps[] = {0, MILLISECONDS};
  for (size_t i = 0; i < sizeof short_steps / sizeof *short_steps; i++) {
    struct simulation in_turn = {.now = START};
    first = add_launch_bound(&in_turn, 3 * MILLISECONDS);
    add_launch_bound(&in_turn, short_steps[i]);

    simulation_run(&in_turn, SECONDS);
    EXPECT_BETWEEN(share_of(first, SECONDS), 230, 260);
  }
}

TEST(a_tenant_with_a_ceiling_does_not_run_with_one_that_has_none) {
  struct simulation simulation = {.now = START};
  struct simulated_process *limited = add_launch_bound(&simulation, 3 * MILLISECONDS);
  add_launch_bound(&simulation, 3 * MILLISECONDS);
  limited->contender.row.share_percent = 50;

  simulation_run(&simulation, SECONDS);
  EXPECT_BETWEEN(share_of(limited, SECONDS), 230, 260);

  limited->contender.row.flags |= ROW_BURSTS;
  simulation_run(&simulation, SECONDS);
  EXPECT_BETWEEN(share_of(limited, SECONDS), 330, 500);
}

TEST(only_a_launch_bound_tenant_is_charged_less_and_only_while_another_copies) {
  const int64_t busy_ns = 800 * MICROSECONDS;
  struct contender self = {.row = {.magic = ROW_MAGIC, .tenant = 1, .flags = ROW_IS_LAUNCH_BOUND}};
  struct row other = {.magic = ROW_MAGIC, .tenant = 2, .registered_until = START + LEASE_REGISTRATION};
  struct table_view table = {.rows = &other, .count = 1, .own_index = -1};
  EXPECT_EQUAL(turns_charged_time(&self, table, busy_ns, START), busy_ns);

  other.claims[RESOURCE_COPY_OUT].running_until = START + LEASE_DURATION;
  EXPECT_EQUAL(turns_charged_time(&self, table, busy_ns, START), 700 * MICROSECONDS);
  EXPECT_EQUAL(turns_charged_time(&self, table, busy_ns, START + LEASE_DURATION), busy_ns);

  other.tenant = self.row.tenant;
  EXPECT_EQUAL(turns_charged_time(&self, table, busy_ns, START), busy_ns);

  other.tenant = 2;
  self.row.flags = 0;
  EXPECT_EQUAL(turns_charged_time(&self, table, busy_ns, START), busy_ns);
}

TEST(shares_converge_while_equals_run_together) {
  for (uint64_t first_seed = 1; first_seed <= SEEDS; first_seed++) {
    uint64_t seed = first_seed;
    struct simulation simulation = {.now = START};
    add_random_tenants(&simulation, &seed);

    for (int index = 0; index < simulation.count; index++) {
      struct steps steps = {.length_ns = SECONDS, .is_launch_bound = index == 0};
      turns_describe_steps(&simulation.processes[index].contender, &steps);
    }
    expect_shares_to_converge(&simulation);
  }
}

TEST(a_higher_priority_does_not_run_with_a_launch_bound_tenant) {
  struct simulation simulation = {.now = START};
  add_launch_bound(&simulation, SECONDS);
  struct simulated_process *high = simulation_add(&simulation, PRIORITY_HIGH, 0, 300 * MICROSECONDS);
  turns_describe_steps(&high->contender, &(struct steps){.length_ns = SECONDS});

  simulation_run(&simulation, SECONDS);
  EXPECT_BETWEEN(share_of(high, SECONDS), 995, 1000);
}

TEST(tenants_without_a_share_divide_what_the_shares_leave) {
  struct simulation simulation = {.now = START};
  struct simulated_process *with_share = simulation_add(&simulation, PRIORITY_NORMAL, 40, 300 * MICROSECONDS);
  struct simulated_process *first = simulation_add(&simulation, PRIORITY_NORMAL, 0, 300 * MICROSECONDS);
  struct simulated_process *second = simulation_add(&simulation, PRIORITY_NORMAL, 0, 300 * MICROSECONDS);

  simulation_run(&simulation, SECONDS);
  EXPECT_BETWEEN(share_of(with_share, SECONDS), 380, 410);
  EXPECT_BETWEEN(share_of(first, SECONDS), 280, 310);
  EXPECT_BETWEEN(share_of(second, SECONDS), 280, 310);
}

TEST(more_processes_earn_a_tenant_no_more_time) {
  struct simulation simulation = {.now = START};
  struct simulated_process *single = simulation_add(&simulation, PRIORITY_NORMAL, 50, 300 * MICROSECONDS);
  for (int rank = 0; rank < 4; rank++) {
    simulation_add(&simulation, PRIORITY_NORMAL, 50, 300 * MICROSECONDS)->contender.row.tenant = 100;
  }

  simulation_run(&simulation, 2 * SECONDS);
  EXPECT_BETWEEN(share_of(single, 2 * SECONDS), 470, 520);
}

TEST(time_spent_idle_earns_no_later_turns) {
  const int64_t duration = 200 * MILLISECONDS;
  struct simulation simulation = {.now = START};
  struct simulated_process *steady = simulation_add(&simulation, PRIORITY_NORMAL, 50, 300 * MICROSECONDS);
  struct simulated_process *returning = simulation_add(&simulation, PRIORITY_NORMAL, 50, 300 * MICROSECONDS);

  returning->think_ns = 60 * SECONDS;
  simulation_run(&simulation, 5 * SECONDS);
  EXPECT_BETWEEN(share_of(steady, 5 * SECONDS), 995, 1000);

  /* The steady tenant's queue of 25 ms runs first. */
  returning->think_ns = 0;
  simulation_run(&simulation, 25 * MILLISECONDS);
  simulation_run(&simulation, duration);
  EXPECT_BETWEEN(share_of(steady, duration), 450, 510);
}

TEST(a_tenant_that_was_stopped_earns_no_later_turns) {
  const int64_t duration = 400 * MILLISECONDS;

  for (int64_t stop_after = 100 * MILLISECONDS; stop_after < 110 * MILLISECONDS; stop_after += MILLISECONDS) {
    struct simulation simulation = {.now = START};
    struct simulated_process *steady = simulation_add(&simulation, PRIORITY_NORMAL, 50, 300 * MICROSECONDS);
    struct simulated_process *stopped = simulation_add(&simulation, PRIORITY_NORMAL, 50, 300 * MICROSECONDS);

    simulation_run(&simulation, stop_after);
    stopped->is_stopped = true;
    simulation_run(&simulation, 800 * MILLISECONDS);
    stopped->is_stopped = false;

    simulation_run(&simulation, duration);
    EXPECT_BETWEEN(share_of(steady, duration), 450, 550);
  }
}

TEST(a_tenant_that_used_idle_time_has_its_share_soon_after_a_neighbour_arrives) {
  const int64_t duration = 200 * MILLISECONDS;
  struct simulation simulation = {.now = START};
  struct simulated_process *bursting = simulation_add(&simulation, PRIORITY_NORMAL, 25, 300 * MICROSECONDS);
  simulation_run(&simulation, 2 * SECONDS);

  simulation_add(&simulation, PRIORITY_NORMAL, 0, 300 * MICROSECONDS);
  simulation_run(&simulation, 50 * MILLISECONDS);
  simulation_run(&simulation, duration);
  EXPECT_BETWEEN(share_of(bursting, duration), 225, 275);
}
