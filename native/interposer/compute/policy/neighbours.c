#include "neighbours.h"

#include <stddef.h>

#define RECENTLY (1 * SECONDS)

struct neighbours {
  bool any_higher; /* however long it has been idle */
  bool any_wants_turns;

  /* Of other tenants that have used the GPU lately, and could again at any moment. */
  bool any_recent;
  bool any_recent_equal;
  bool any_recent_lower;
};

static struct neighbours neighbours_of(const struct row *self, struct table_view table, int64_t now) {
  struct neighbours found = {0};

  for (int index = 0; index < table.count; index++) {
    const struct row *row = survey_other_row(table, index, now);
    if (!row) {
      continue;
    }

    bool is_other_tenant = row->tenant != self->tenant;
    bool is_recent = is_other_tenant && row->active_at > now - RECENTLY && !(row->flags & ROW_IS_SWAPPED_OUT);

    found.any_higher |= row->priority < self->priority;
    found.any_wants_turns |= is_other_tenant && ((self->flags | row->flags) & ROW_WANTS_SCHEDULING);
    found.any_recent |= is_recent;
    found.any_recent_equal |= is_recent && row->priority == self->priority;
    found.any_recent_lower |= is_recent && row->priority > self->priority;
  }
  return found;
}

bool neighbours_want_turns(const struct row *self, struct table_view table, int64_t now) {
  return neighbours_of(self, table, now).any_wants_turns;
}

bool neighbours_are_contending(const struct row *self, struct table_view table, int64_t now) {
  return neighbours_of(self, table, now).any_recent;
}

bool neighbours_have_lower_priority(const struct row *self, struct table_view table, int64_t now) {
  return neighbours_of(self, table, now).any_recent_lower;
}

enum queue_company neighbours_company(const struct row *self, struct table_view table, int64_t now) {
  struct neighbours neighbours = neighbours_of(self, table, now);
  if (neighbours.any_higher) {
    return QUEUE_BELOW_HIGHER_PRIORITY;
  }
  if (neighbours.any_recent_equal) {
    return QUEUE_BESIDE_OTHERS;
  }
  return neighbours.any_recent ? QUEUE_ABOVE_OTHERS : QUEUE_ALONE;
}

bool neighbours_allow_preemption(const struct row *self, struct table_view table, int64_t now) {
  /* A stopped stream counts as idle although its last kernel may run on, which would loosen a ceiling. */
  if (row_has_ceiling(self)) {
    return false;
  }

  struct neighbours neighbours = neighbours_of(self, table, now);
  return neighbours.any_higher && !neighbours.any_recent_equal;
}

int neighbours_count_processes(struct table_view table, int64_t now) {
  int processes = 1;
  for (int index = 0; index < table.count; index++) {
    processes += survey_other_row(table, index, now) != NULL;
  }
  return processes;
}
