#include "turns.h"

#include <stddef.h>

/* A tenant that returns from idleness is at most this far behind the others in virtual time. It gets the next turn,
 * but cannot make up for the time that it left unused. */
#define RETURN_CREDIT (10 * MILLISECONDS)
/* Virtual times further apart than this are unrelated: one is a newcomer's, or garbage. */
#define MAX_LEAD (10 * SECONDS)
/* A longer gap between updates means that the process was stopped, and others have long taken its turn. */
#define STOPPED_GAP (2 * LEASE_DURATION)

/* Tenants without a share divide what the shares leave, but at least this. */
#define MIN_UNCLAIMED_WEIGHT (TURNS_FULL_WEIGHT / 20)

/* An idle turn lingers for this fraction of its length so far, within these bounds. A long turn is most likely a
 * request of many launches, with Python between them, and loses little by lingering. */
#define LINGER_DIVISOR 16
#define MIN_LINGER (150 * MICROSECONDS)
#define MAX_LINGER (500 * MICROSECONDS)

/* Turns taken out of order add up to at most this fraction of the time, however long the kernels are. */
#define FORCED_TURN_DIVISOR 20
#define LONGEST_WAIT (60 * SECONDS)

#define RECENTLY (1 * SECONDS)

/* What the table says about one resource, from one process's point of view. */
struct survey {
  /* Its own tenant. */
  uint64_t virtual_ns;
  int running_processes;
  int64_t turn_began; /* if any is running */

  /* Other tenants that are running or waiting. */
  bool higher_is_active;
  bool equal_is_running;
  const struct row *next_equal; /* the one with the lowest virtual time, or null */

  const struct row *leading_equal; /* of all registered equals, the one with the highest virtual time, or null */
};

/* Returns how far virtual time a is ahead of b. */
static int64_t lead_of(uint64_t a, uint64_t b) {
  return (int64_t)(a - b);
}

static bool are_related(uint64_t a, uint64_t b) {
  return lead_of(a, b) >= -MAX_LEAD && lead_of(a, b) <= MAX_LEAD;
}

static int64_t to_virtual(int64_t duration_ns, int weight) {
  return duration_ns * TURNS_FULL_WEIGHT / clamp_i64(weight, 1, TURNS_FULL_WEIGHT);
}

/* Returns another process's row, or null if there is no live one at this index. */
static const struct row *other_row(struct table_view table, int index, int64_t now) {
  const struct row *row = &table.rows[index];
  bool is_live = row->magic == ROW_MAGIC && lease_is_current(row->registered_until, now);
  return is_live && index != table.own_index ? row : NULL;
}

static bool is_running(const struct claim *claim, int64_t now) {
  return lease_is_current(claim->running_until, now);
}

static bool is_active(const struct claim *claim, int64_t now) {
  return is_running(claim, now) || lease_is_current(claim->waiting_until, now);
}

/* Reports whether row a comes before row b in line. */
static bool goes_before(const struct row *a, const struct row *b, enum resource resource) {
  int64_t lead = lead_of(a->claims[resource].virtual_ns, b->claims[resource].virtual_ns);
  return lead != 0 ? lead < 0 : a->tenant < b->tenant;
}

static void survey_sibling(struct survey *survey, const struct claim *claim, int64_t now) {
  if (are_related(claim->virtual_ns, survey->virtual_ns) && lead_of(claim->virtual_ns, survey->virtual_ns) > 0) {
    survey->virtual_ns = claim->virtual_ns;
  }
  if (is_running(claim, now)) {
    survey->running_processes++;
    survey->turn_began = clamp_i64(claim->turn_began, 0, survey->turn_began);
  }
}

static void survey_equal(struct survey *survey, const struct row *row, enum resource resource, int64_t now) {
  if (!survey->leading_equal || goes_before(survey->leading_equal, row, resource)) {
    survey->leading_equal = row;
  }
  if (!is_active(&row->claims[resource], now)) {
    return;
  }

  survey->equal_is_running |= is_running(&row->claims[resource], now);
  if (!survey->next_equal || goes_before(row, survey->next_equal, resource)) {
    survey->next_equal = row;
  }
}

static struct survey survey_table(const struct contender *self, struct table_view table, enum resource resource,
                                  int64_t now) {
  const struct claim *own = &self->row.claims[resource];
  struct survey survey = {.virtual_ns = own->virtual_ns, .turn_began = now};
  survey_sibling(&survey, own, now);

  for (int index = 0; index < table.count; index++) {
    const struct row *row = other_row(table, index, now);
    if (!row) {
      continue;
    }

    if (row->tenant == self->row.tenant) {
      survey_sibling(&survey, &row->claims[resource], now);
    } else if (row->priority == self->row.priority) {
      survey_equal(&survey, row, resource, now);
    } else if (row->priority < self->row.priority) {
      survey.higher_is_active |= is_active(&row->claims[resource], now);
    }
  }

  const struct claim *next = survey.next_equal ? &survey.next_equal->claims[resource] : NULL;
  if (next && !are_related(survey.virtual_ns, next->virtual_ns)) {
    survey.virtual_ns = next->virtual_ns;
  }
  return survey;
}

/* Reports whether this row is the first of an equal tenant that is active, so that each tenant is counted once. */
static bool is_first_active_row(const struct contender *self, struct table_view table, int index,
                                enum resource resource, int64_t now) {
  const struct row *row = other_row(table, index, now);
  bool is_equal = row && row->tenant != self->row.tenant && row->priority == self->row.priority;
  if (!is_equal || !is_active(&row->claims[resource], now)) {
    return false;
  }

  for (int earlier = 0; earlier < index; earlier++) {
    const struct row *other = other_row(table, earlier, now);
    if (other && other->tenant == row->tenant && is_active(&other->claims[resource], now)) {
      return false;
    }
  }
  return true;
}

/* A tenant's weight is its share. Those without one divide the rest, so that every share is met if they fit. */
static int weight_of(const struct contender *self, struct table_view table, enum resource resource, int64_t now) {
  const int per_percent = TURNS_FULL_WEIGHT / 100;
  if (self->row.share_percent != 0) {
    return self->row.share_percent * per_percent;
  }

  int64_t unclaimed = TURNS_FULL_WEIGHT;
  int tenants_without_share = 1;
  for (int index = 0; index < table.count; index++) {
    if (is_first_active_row(self, table, index, resource, now)) {
      int64_t percent = clamp_i64(table.rows[index].share_percent, 0, 100);
      unclaimed -= percent * per_percent;
      tenants_without_share += percent == 0;
    }
  }
  return (int)max_i64(max_i64(unclaimed, MIN_UNCLAIMED_WEIGHT) / tenants_without_share, 1);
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
  int64_t left_at = self->memory[resource].left_at;
  int64_t lead = lead_of(claim->virtual_ns, reference->virtual_ns);

  if (left_at == 0 || !are_related(claim->virtual_ns, reference->virtual_ns)) {
    lead = -RETURN_CREDIT;
  } else if (lead < -RETURN_CREDIT) {
    lead = min_i64(lead + to_virtual(min_i64(now - left_at, MAX_LEAD), reference->weight), -RETURN_CREDIT);
  }
  claim->virtual_ns = reference->virtual_ns + (uint64_t)lead;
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

  /* A turn begins when the last one's work has drained, and goes to the first in line. */
  if (survey->running_processes == 0) {
    return !survey->equal_is_running && goes_before(&self->row, survey->next_equal, resource);
  }

  /* It lasts for the minimum, and then for as long as the tenant is behind. Queued work counts as done. */
  if (now - survey->turn_began + queued_ns < TURNS_MIN_TURN) {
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
  struct survey survey = survey_table(self, table, resource, now);

  if (memory->has_turn || memory->is_waiting) {
    claim->virtual_ns = survey.virtual_ns;
  } else {
    rejoin(self, &survey, resource, now);
    claim->weight = weight_of(self, table, resource, now);
  }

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
  }
  if (is_granted && !turns_are_contended(self, table, now)) {
    memory->free_until = now + queued_ns;
  }
  return is_granted;
}

bool turns_may_continue(const struct contender *self, struct table_view table, enum resource resource, int64_t now) {
  struct survey survey = survey_table(self, table, resource, now);
  return self->memory[resource].has_turn && may_launch(self, &survey, resource, 0, now);
}

int turns_running_processes(const struct contender *self, struct table_view table, enum resource resource,
                            int64_t now) {
  return (int)max_i64(survey_table(self, table, resource, now).running_processes, 1);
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
  int64_t own_part_ns = elapsed_ns / max_i64(survey->running_processes, 1);
  claim->virtual_ns = survey->virtual_ns + (uint64_t)to_virtual(own_part_ns, claim->weight);
  memory->counted_until = now;
}

static bool is_lingering(const struct contender *self, enum resource resource, int64_t now) {
  int64_t last_work_at = self->memory[resource].last_work_at;
  int64_t turn_ns = last_work_at - self->row.claims[resource].turn_began;
  return now - last_work_at < clamp_i64(turn_ns / LINGER_DIVISOR, MIN_LINGER, MAX_LINGER);
}

void turns_update(struct contender *self, struct table_view table, enum resource resource, bool is_working,
                  bool is_blocked, int64_t now) {
  struct turn_memory *memory = &self->memory[resource];

  drop_expired_claim(self, resource, now);
  if (!memory->has_turn && !is_working) {
    return;
  }

  struct survey survey = survey_table(self, table, resource, now);
  self->row.claims[resource].weight = weight_of(self, table, resource, now);

  /* Work can start without a turn, when what it was queued behind has ended. It cannot be stopped, so it is counted. */
  if (memory->has_turn) {
    count_time(self, &survey, resource, now);
  } else if (!memory->is_waiting) {
    rejoin(self, &survey, resource, now);
  }

  if (is_working) {
    renew_turn(self, resource, survey.turn_began, now);
  } else if (is_blocked || memory->is_waiting || !is_lingering(self, resource, now)) {
    end_turn(self, resource, now);
  }
}

bool turns_are_wanted(const struct contender *self, struct table_view table, int64_t now) {
  uint32_t flags = self->row.flags;
  for (int index = 0; index < table.count; index++) {
    const struct row *row = other_row(table, index, now);
    flags |= row ? row->flags : 0;
  }
  return (flags & ROW_WANTS_SCHEDULING) != 0;
}

bool turns_are_contended(const struct contender *self, struct table_view table, int64_t now) {
  for (int index = 0; index < table.count; index++) {
    const struct row *row = other_row(table, index, now);
    if (row && row->tenant != self->row.tenant && row->active_at > now - RECENTLY) {
      return true;
    }
  }
  return false;
}

int turns_count_processes(struct table_view table, int64_t now) {
  int processes = 1;
  for (int index = 0; index < table.count; index++) {
    processes += other_row(table, index, now) != NULL;
  }
  return processes;
}

enum queue_company turns_company(const struct contender *self, struct table_view table, int64_t now) {
  for (int index = 0; index < table.count; index++) {
    const struct row *row = other_row(table, index, now);
    if (row && row->priority < self->row.priority) {
      return QUEUE_BELOW_HIGHER_PRIORITY;
    }
  }
  return turns_are_contended(self, table, now) ? QUEUE_BESIDE_OTHERS : QUEUE_ALONE;
}
