/* Policy: what a GPU's node table says to one process, for the rules in turns.h. `self` is that process's own row. */
#ifndef GORUN_POLICY_SURVEY_H
#define GORUN_POLICY_SURVEY_H

#include "lease.h"
#include "row.h"

/* Virtual times further apart than this are unrelated: one is a newcomer's, or garbage. */
#define SURVEY_MAX_LEAD (10 * SECONDS)
/* A whole resource, in the units of a weight. */
#define SURVEY_FULL_WEIGHT 10000

/* The rows of a table, as one process has read them. Its own row there may be stale or overwritten, and is ignored. */
struct table_view {
  const struct row *rows;
  int count;
  int own_index; /* -1 if it has no row */
};

/* What the table says about one resource, from one process's point of view. */
struct survey {
  /* Its own tenant. */
  uint64_t virtual_ns;
  int running_processes;
  int64_t turn_began; /* if any is running */

  /* Other tenants that are running or waiting. */
  bool higher_is_active;
  int active_equals; /* processes */
  int running_equals;
  const struct row *next_equal; /* the one with the lowest virtual time, or null */

  /* Of those equals and its own tenant. */
  uint32_t shortest_step_us;
  bool any_is_launch_bound;
  bool any_has_ceiling;
  bool any_lacks_ceiling;

  const struct row *leading_equal; /* of all registered equals, the one with the highest virtual time, or null */
};

/* Returns how far virtual time a is ahead of b. */
static inline int64_t lead_of(uint64_t a, uint64_t b) {
  return (int64_t)(a - b);
}

static inline bool are_related(uint64_t a, uint64_t b) {
  return lead_of(a, b) >= -SURVEY_MAX_LEAD && lead_of(a, b) <= SURVEY_MAX_LEAD;
}

static inline int64_t to_virtual(int64_t duration_ns, int weight) {
  return duration_ns * SURVEY_FULL_WEIGHT / clamp_i64(weight, 1, SURVEY_FULL_WEIGHT);
}

/* Returns another process's row, or null if there is no live one at this index. */
const struct row *survey_other_row(struct table_view table, int index, int64_t now);

/* Reports whether row a comes before row b in line. */
bool survey_goes_before(const struct row *a, const struct row *b, enum resource resource);

/* Reports whether another tenant is using the link, in either direction. */
bool survey_others_are_copying(const struct row *self, struct table_view table, int64_t now);

struct survey survey_table(const struct row *self, struct table_view table, enum resource resource, int64_t now);

/* A tenant's weight is its share. Those without one divide the rest, so that every share is met if they fit. */
int survey_weight(const struct row *self, struct table_view table, enum resource resource, int64_t now);

#endif
