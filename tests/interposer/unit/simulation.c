#include "simulation.h"

#include "unit.h"

struct simulated_process *simulation_add(struct simulation *simulation, enum priority priority, int share_percent,
                                         int64_t kernel_ns) {
  struct simulated_process *process = &simulation->processes[simulation->count++];
  process->kernel_ns = kernel_ns;
  process->seed = hash_u64((uint64_t)(kernel_ns + simulation->count));
  process->contender.row = (struct row){
      .magic = ROW_MAGIC,
      .tenant = (uint64_t)simulation->count,
      .priority = priority,
      .share_percent = share_percent,
  };
  return process;
}

static bool has_launched_step(const struct simulated_process *process) {
  return process->step_kernels != 0 && process->launches % process->step_kernels == 0;
}

static bool wants_to_launch(const struct simulated_process *process, struct table_view table, int64_t now) {
  if (has_launched_step(process) || process->think_ns != 0) {
    return process->queued_ns == 0 && now >= process->idle_until;
  }

  struct queue_limits limits = queue_choose_limits(neighbours_company(&process->contender.row, table, now), INT64_MAX);

  /* A real process refills its queue more often than once a step. */
  return process->queued_ns <= max_i64(limits.queued_ns, SIMULATION_STEP);
}

static void launch_while_allowed(struct simulated_process *process, struct table_view table, int64_t now) {
  while (wants_to_launch(process, table, now)) {
    if (process->waiting_since == 0) {
      process->waiting_since = now;
    }
    process->longest_wait_ns = max_i64(process->longest_wait_ns, now - process->waiting_since);

    enum resource resource = process->resource;
    if (!turns_request(&process->contender, table, resource, process->queued_ns, process->waiting_since, now)) {
      return;
    }
    process->waits += process->waiting_since != now;
    process->double_turns += has_launched_step(process) && process->waiting_since == now;
    process->waiting_since = 0;
    process->launches++;
    process->queued_ns += process->kernel_ns + random_below(&process->seed, process->jitter_ns + 1);
  }
}

static void step_process(struct simulation *simulation, int index) {
  struct simulated_process *process = &simulation->processes[index];
  struct table_view table = {.rows = simulation->table, .count = simulation->count, .own_index = index};

  launch_while_allowed(process, table, simulation->now);
  turns_update(&process->contender, table, process->resource, process->queued_ns != 0, false, simulation->now);

  process->contender.row.registered_until = simulation->now + LEASE_REGISTRATION;
  simulation->table[index] = process->contender.row;
}

static bool is_on_gpu(const struct simulated_process *process) {
  return process->queued_ns != 0 && !process->is_stopped;
}

static void end_step(struct simulated_process *process, int64_t now) {
  process->contender.is_between_steps = true;
  process->longest_step_ns = max_i64(process->longest_step_ns, now - process->step_began);
  process->step_began = now;
}

/* Processes whose work overlaps divide the GPU evenly. */
static void step_gpu(struct simulation *simulation) {
  int busy_processes = 0;
  for (int index = 0; index < simulation->count; index++) {
    busy_processes += is_on_gpu(&simulation->processes[index]);
  }

  simulation->now += SIMULATION_STEP;
  for (int index = 0; index < simulation->count; index++) {
    struct simulated_process *process = &simulation->processes[index];
    if (is_on_gpu(process)) {
      int64_t done_ns = min_i64(process->queued_ns, SIMULATION_STEP / busy_processes);
      process->queued_ns -= done_ns;
      process->worked_ns += done_ns;
      process->idle_until = simulation->now + process->think_ns;
      if (has_launched_step(process) && process->queued_ns == 0) {
        end_step(process, simulation->now);
      }
    }
  }
}

void simulation_run(struct simulation *simulation, int64_t duration_ns) {
  for (int index = 0; index < simulation->count; index++) {
    simulation->processes[index].worked_ns = 0;
    simulation->processes[index].longest_wait_ns = 0;
    simulation->processes[index].longest_step_ns = 0;
    simulation->processes[index].waits = 0;
    simulation->processes[index].double_turns = 0;
  }
  simulation_continue(simulation, duration_ns);
}

void simulation_continue(struct simulation *simulation, int64_t duration_ns) {
  for (int64_t end = simulation->now + duration_ns; simulation->now < end;) {
    for (int index = 0; index < simulation->count; index++) {
      if (!simulation->processes[index].is_stopped) {
        step_process(simulation, index);
      }
    }
    step_gpu(simulation);
  }
}
