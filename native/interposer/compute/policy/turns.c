#include "turns.h"

#include <stddef.h>

/* A tenant that returns from idleness is at most this far behind the others in virtual time. It gets the next turn,
 * but cannot make up for the time that it left unused. */
#define RETURN_CREDIT (10 * MILLISECONDS)
/* Beside long steps, what a tenant is owed is repaid in parts: this fraction of a step at once, then of each turn. */
#define REPAYMENT_DIVISOR 8
/* A tenant that is behind by less than this, in its own time, does not get a second step in one turn. */
#define SMALL_LAG (2 * MILLISECONDS)
/* A longer gap between updates means that the process was stopped, and others have long taken its turn. */
#define STOPPED_GAP (2 * LEASE_DURATION)

/* An idle turn lingers for this fraction of its length so far, within these bounds. A long turn is most likely a
 * request of many launches, with Python between them, and loses little by lingering. */
#define LINGER_DIVISOR 16
#define MIN_LINGER (150 * MICROSECONDS)
#define MAX_LINGER (500 * MICROSECONDS)

/* Turns taken out of order add up to at most this fraction of the time, however long the kernels are. */
#define FORCED_TURN_DIVISOR 20
#define LONGEST_WAIT (60 * SECONDS)

/* The GPU runs each busy process for about this long. */
#define TIME_SLICE (2 * MILLISECONDS)
/* Each turn loses up to 0.3 ms to the switch. With one turn in this time, that is 2.5 points of a share. */
#define SHORTEST_ROUND (12 * MILLISECONDS)

/* Launches cross the link, so a neighbour's copies slow a launch-bound tenant: by 3 to 25% on the hosts measured. This
 * fraction of its time is put down to them. */
#define COPY_DELAY_DIVISOR 8

static bool has_long_steps(const struct row *row) {
  return row->step_us * MICROSECONDS >= TIME_SLICE;
}

/* Returns the part of a negative lead that is put off. Repaid in one turn, it could double a neighbour's wait. */
static int64_t deferred_part(int64_t lead, const struct row *neighbour, enum resource resource) {
  if (resource != RESOURCE_COMPUTE || !has_long_steps(neighbour)) {
    return 0;
  }

  int64_t at_once_ns = neighbour->step_us * MICROSECONDS / REPAYMENT_DIVISOR;
  return max_i64(-lead - to_virtual(at_once_ns, neighbour->claims[resource].weight), 0);
}

/* Moves the virtual time of a process that becomes active, so that time spent away earns no later turns. It moves by no
 * more than the others can have advanced meanwhile, so a short absence keeps what the tenant is owed. */
static void rejoin(struct contender *self, const struct survey *survey, enum resource resource, int64_t now) {
  struct claim *claim = &self->row.claims[resource];
  const struct row *reference_row = survey->next_equal ? survey->next_equal : survey->leading_equal;

  claim->virtual_ns = survey->virtual_ns;
  if (!reference_row || survey->running_processes != 0) {
    return;
  }

  const struct claim *reference = &reference_row->claims[resource];
  struct turn_memory *memory = &self->memory[resource];
  int64_t left_at = memory->left_at;
  int64_t lead = lead_of(claim->virtual_ns, reference->virtual_ns);

  if (left_at == 0 || !are_related(claim->virtual_ns, reference->virtual_ns)) {
    lead = -RETURN_CREDIT;
  } else {
    int64_t absence = to_virtual(min_i64(now - left_at, SURVEY_MAX_LEAD), reference->weight);
    lead = max_i64(lead - memory->owed_ns, -SURVEY_MAX_LEAD);
    lead = max_i64(lead, min_i64(lead + absence, -RETURN_CREDIT));
  }

  memory->owed_ns = deferred_part(lead, reference_row, resource);
  claim->virtual_ns = reference->virtual_ns + (uint64_t)(lead + memory->owed_ns);
}

static void renew_turn(struct contender *self, enum resource resource, int64_t turn_began, int64_t now) {
  struct claim *claim = &self->row.claims[resource];
  struct turn_memory *memory = &self->memory[resource];

  if (!memory->has_turn) {
    memory->has_turn = true;
    memory->counted_until = now;
    claim->turn_began = turn_began;
  }
  memory->last_work_at = now;
  claim->running_until = now + LEASE_DURATION;
  self->row.active_at = now;
}

static void end_turn(struct contender *self, enum resource resource, int64_t now) {
  struct turn_memory *memory = &self->memory[resource];

  memory->forced_ns = memory->forced_at != 0 ? now - memory->forced_at : 0;
  memory->forced_at = 0;
  memory->has_turn = false;
  memory->left_at = now;
  self->row.claims[resource].running_until = 0;
}

/* A process that was stopped has lost its turn and its place in line, and rejoins like one that was idle. */
static void drop_expired_claim(struct contender *self, enum resource resource, int64_t now) {
  struct claim *claim = &self->row.claims[resource];
  struct turn_memory *memory = &self->memory[resource];

  int64_t renewed_at = max_i64(claim->running_until, claim->waiting_until) - LEASE_DURATION;
  if ((memory->has_turn || memory->is_waiting) && now - renewed_at > STOPPED_GAP) {
    end_turn(self, resource, renewed_at);
    turns_withdraw(self, resource, renewed_at);
  }
}

/* Reports whether the equals run at the same time. Each step then waits for a time slice of every other process. */
static bool runs_with_equals(const struct survey *survey, enum resource resource) {
  /* Time that is shared counts for less. A neighbour with no ceiling could always be there, and so loosen one. */
  if (survey->any_has_ceiling && survey->any_lacks_ceiling) {
    return false;
  }

  int64_t other_processes = survey->active_equals + max_i64(survey->running_processes - 1, 0);
  bool steps_are_long = survey->shortest_step_us * MICROSECONDS >= other_processes * TIME_SLICE;
  return resource == RESOURCE_COMPUTE && survey->any_is_launch_bound && steps_are_long;
}

static struct running running_of(const struct survey *survey, enum resource resource) {
  int own = (int)max_i64(survey->running_processes, 1);
  return (struct running){.own = own, .all = own + (runs_with_equals(survey, resource) ? survey->running_equals : 0)};
}

static int64_t minimum_turn(const struct contender *self, const struct survey *survey, enum resource resource) {
  if (resource != RESOURCE_COMPUTE) {
    return TURNS_MIN_TURN;
  }

  if (!has_long_steps(&self->row) && !has_long_steps(survey->next_equal)) {
    return max_i64(SHORTEST_ROUND * self->row.claims[resource].weight / SURVEY_FULL_WEIGHT, TURNS_MIN_TURN);
  }

  /* A step that fills most of a turn gets a turn to itself. Otherwise two would share one, and the next would wait for
   * as long as both took. The neighbour's turns are as short, since each of them delays one such step. */
  if (self->is_between_steps) {
    return TIME_SLICE;
  }

  /* Steps vary, so one is given twice the mean to end in. */
  int64_t step_ns = self->row.step_us * MICROSECONDS;
  return step_ns < STEPS_SHORTEST_DIVISIBLE ? max_i64(2 * step_ns, TURNS_MIN_TURN) : TURNS_MIN_TURN;
}

/* Lets a neighbour go next if the process has ended a step only just behind it, and records what the process is owed.
 * Otherwise equals whose steps vary a little would keep taking two steps in a turn, and doubling each other's wait. */
static void defer_small_lag(struct contender *self, struct survey *survey, enum resource resource, int64_t queued_ns) {
  struct claim *claim = &self->row.claims[resource];
  struct turn_memory *memory = &self->memory[resource];

  bool has_ended_long_step = self->is_between_steps && has_long_steps(&self->row);
  bool is_at_rest = resource == RESOURCE_COMPUTE ? has_ended_long_step : queued_ns == 0;
  if (!memory->has_turn || !is_at_rest || !survey->next_equal || runs_with_equals(survey, resource)) {
    return;
  }

  int64_t lag_ns = 1 - lead_of(survey->virtual_ns, survey->next_equal->claims[resource].virtual_ns);
  if (lag_ns > 0 && lag_ns + memory->owed_ns < to_virtual(SMALL_LAG, claim->weight)) {
    memory->owed_ns += lag_ns;
    survey->virtual_ns += (uint64_t)lag_ns;
    claim->virtual_ns = survey->virtual_ns;
  }
}

/* THE SCHEDULING RULES. Reports whether the process may launch now. */
static bool may_launch(const struct contender *self, const struct survey *survey, enum resource resource,
                       int64_t queued_ns, int64_t now) {
  const struct turn_memory *memory = &self->memory[resource];

  /* A turn that was taken out of order runs its course. */
  if (memory->forced_at != 0 && now - memory->forced_at + queued_ns < TURNS_MIN_TURN) {
    return true;
  }

  /* A higher priority goes first. It does not wait for a lower one's queue to drain. */
  if (survey->higher_is_active) {
    return false;
  }
  if (!survey->next_equal) {
    return true;
  }

  /* Equals that run together stop only while they are a turn ahead, and go on when that lead has halved. */
  if (runs_with_equals(survey, resource)) {
    int64_t lead = lead_of(survey->virtual_ns, survey->next_equal->claims[resource].virtual_ns);
    int64_t longest_lead = to_virtual(TURNS_MIN_TURN, self->row.claims[resource].weight);
    return lead < (memory->is_waiting ? longest_lead / 2 : longest_lead);
  }

  /* A turn begins when the last one's work has drained, and goes to the first in line. */
  if (survey->running_processes == 0) {
    return survey->running_equals == 0 && survey_goes_before(&self->row, survey->next_equal, resource);
  }

  /* It lasts for the minimum, and then for as long as the tenant is behind. Queued work counts as done. */
  if (now - survey->turn_began + queued_ns < minimum_turn(self, survey, resource)) {
    return true;
  }
  uint64_t after_queue = survey->virtual_ns + (uint64_t)to_virtual(queued_ns, self->row.claims[resource].weight);
  return lead_of(after_queue, survey->next_equal->claims[resource].virtual_ns) < 0;
}

static int64_t longest_wait(const struct turn_memory *memory) {
  return clamp_i64(FORCED_TURN_DIVISOR * memory->forced_ns, TURNS_MAX_WAIT, LONGEST_WAIT);
}

bool turns_request(struct contender *self, struct table_view table, enum resource resource, int64_t queued_ns,
                   int64_t waiting_since, int64_t now) {
  struct claim *claim = &self->row.claims[resource];
  struct turn_memory *memory = &self->memory[resource];

  drop_expired_claim(self, resource, now);
  struct survey survey = survey_table(&self->row, table, resource, now);

  if (memory->has_turn || memory->is_waiting) {
    claim->virtual_ns = survey.virtual_ns;
  } else {
    rejoin(self, &survey, resource, now);
    claim->weight = survey_weight(&self->row, table, resource, now);
  }

  defer_small_lag(self, &survey, resource, queued_ns);
  bool is_granted = may_launch(self, &survey, resource, queued_ns, now);
  if (!is_granted && now - waiting_since >= longest_wait(memory)) {
    memory->forced_at = now;
    is_granted = true;
  }

  memory->is_waiting = !is_granted;
  claim->waiting_until = is_granted ? 0 : now + LEASE_DURATION;
  self->row.active_at = now;
  if (is_granted) {
    renew_turn(self, resource, survey.turn_began, now);
    self->is_between_steps &= resource != RESOURCE_COMPUTE;
  }
  if (is_granted && !neighbours_are_contending(&self->row, table, now)) {
    memory->free_until = now + queued_ns;
  }
  return is_granted;
}

bool turns_may_continue(const struct contender *self, struct table_view table, enum resource resource, int64_t now) {
  struct survey survey = survey_table(&self->row, table, resource, now);
  return self->memory[resource].has_turn && may_launch(self, &survey, resource, 0, now);
}

struct running turns_running(const struct contender *self, struct table_view table, enum resource resource,
                             int64_t now) {
  struct survey survey = survey_table(&self->row, table, resource, now);
  return running_of(&survey, resource);
}

int64_t turns_charged_time(const struct contender *self, struct table_view table, int64_t busy_ns, int64_t now) {
  bool is_slowed = (self->row.flags & ROW_IS_LAUNCH_BOUND) && survey_others_are_copying(&self->row, table, now);
  return is_slowed ? busy_ns - busy_ns / COPY_DELAY_DIVISOR : busy_ns;
}

void turns_describe_steps(struct contender *self, const struct steps *steps) {
  struct row *row = &self->row;
  row->step_us = (uint32_t)min_i64(steps->length_ns / MICROSECONDS, UINT32_MAX);
  row->flags = steps->is_launch_bound ? row->flags | ROW_IS_LAUNCH_BOUND : row->flags & ~ROW_IS_LAUNCH_BOUND;
}

bool turns_end_with_steps(const struct contender *self, struct table_view table, int64_t now) {
  return has_long_steps(&self->row) && neighbours_are_contending(&self->row, table, now);
}

void turns_withdraw(struct contender *self, enum resource resource, int64_t now) {
  struct turn_memory *memory = &self->memory[resource];
  if (memory->is_waiting) {
    memory->is_waiting = false;
    memory->left_at = now;
    self->row.claims[resource].waiting_until = 0;
  }
}

/* Adds the time since the last update to the tenant's virtual time. Its running processes each add their part. */
static void count_time(struct contender *self, const struct survey *survey, enum resource resource, int64_t now) {
  struct claim *claim = &self->row.claims[resource];
  struct turn_memory *memory = &self->memory[resource];

  /* A lone tenant's queue is deep. Paying for it when a neighbour arrives would put the tenant below its share. */
  int64_t since = survey->next_equal ? max_i64(memory->counted_until, memory->free_until) : memory->counted_until;
  int64_t elapsed_ns = clamp_i64(now - since, 0, STOPPED_GAP);
  int64_t own_part_ns = elapsed_ns / running_of(survey, resource).all;
  int64_t used = to_virtual(own_part_ns, claim->weight);
  int64_t repaid = min_i64(memory->owed_ns, used / REPAYMENT_DIVISOR);

  claim->virtual_ns = survey->virtual_ns + (uint64_t)(used - repaid);
  memory->owed_ns -= repaid;
  memory->counted_until = now;
}

static bool is_lingering(const struct contender *self, const struct survey *survey, enum resource resource,
                         int64_t now) {
  int64_t last_work_at = self->memory[resource].last_work_at;

  /* A launch-bound request has gaps from its start, and each would let in a whole kernel of a lower priority. */
  if (resource == RESOURCE_COMPUTE && (self->row.flags & ROW_IS_LAUNCH_BOUND) && !survey->next_equal) {
    return now - last_work_at < MAX_LINGER;
  }

  int64_t turn_ns = last_work_at - self->row.claims[resource].turn_began;
  return now - last_work_at < clamp_i64(turn_ns / LINGER_DIVISOR, MIN_LINGER, MAX_LINGER);
}

void turns_note_work(struct contender *self, enum resource resource, int64_t worked_until) {
  struct turn_memory *memory = &self->memory[resource];
  memory->last_work_at = max_i64(memory->last_work_at, worked_until);
}

void turns_update(struct contender *self, struct table_view table, enum resource resource, bool is_working,
                  bool is_blocked, int64_t now) {
  struct turn_memory *memory = &self->memory[resource];

  drop_expired_claim(self, resource, now);
  if (!memory->has_turn && !is_working) {
    return;
  }

  struct survey survey = survey_table(&self->row, table, resource, now);
  self->row.claims[resource].weight = survey_weight(&self->row, table, resource, now);

  /* Work can start without a turn, when what it was queued behind has ended. It cannot be stopped, so it is counted. */
  if (memory->has_turn) {
    count_time(self, &survey, resource, now);
  } else if (!memory->is_waiting) {
    rejoin(self, &survey, resource, now);
  }

  if (is_working) {
    renew_turn(self, resource, survey.turn_began, now);
  } else if (is_blocked || memory->is_waiting || !is_lingering(self, &survey, resource, now)) {
    end_turn(self, resource, now);
  }
}

bool turns_preempt(const struct row *self, struct table_view table, int64_t *preempted_at, int64_t now) {
  if (!survey_table(self, table, RESOURCE_COMPUTE, now).higher_is_active) {
    *preempted_at = 0;
    return false;
  }

  if (*preempted_at == 0) {
    *preempted_at = now;
  }
  return now - *preempted_at < TURNS_MAX_WAIT;
}
