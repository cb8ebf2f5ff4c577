#include "neighbours.h"

#include <stddef.h>

#define RECENTLY (1 * SECONDS)

bool neighbours_want_turns(const struct row *self, struct table_view table, int64_t now) {
  for (int index = 0; index < table.count; index++) {
    const struct row *row = survey_other_row(table, index, now);
    if (row && row->tenant != self->tenant && ((self->flags | row->flags) & ROW_WANTS_SCHEDULING)) {
      return true;
    }
  }
  return false;
}

/* Reports whether the row, which may be null, is of another tenant that has used the GPU lately. */
static bool is_recent_neighbour(const struct row *self, const struct row *row, int64_t now) {
  return row && row->tenant != self->tenant && row->active_at > now - RECENTLY;
}

bool neighbours_are_contending(const struct row *self, struct table_view table, int64_t now) {
  for (int index = 0; index < table.count; index++) {
    if (is_recent_neighbour(self, survey_other_row(table, index, now), now)) {
      return true;
    }
  }
  return false;
}

bool neighbours_have_lower_priority(const struct row *self, struct table_view table, int64_t now) {
  for (int index = 0; index < table.count; index++) {
    const struct row *row = survey_other_row(table, index, now);
    if (is_recent_neighbour(self, row, now) && row->priority > self->priority) {
      return true;
    }
  }
  return false;
}

int neighbours_count_processes(struct table_view table, int64_t now) {
  int processes = 1;
  for (int index = 0; index < table.count; index++) {
    processes += survey_other_row(table, index, now) != NULL;
  }
  return processes;
}

static bool is_below_higher_priority(const struct row *self, struct table_view table, int64_t now) {
  for (int index = 0; index < table.count; index++) {
    const struct row *row = survey_other_row(table, index, now);
    if (row && row->priority < self->priority) {
      return true;
    }
  }
  return false;
}

static bool has_recent_equal(const struct row *self, struct table_view table, int64_t now) {
  for (int index = 0; index < table.count; index++) {
    const struct row *row = survey_other_row(table, index, now);
    if (is_recent_neighbour(self, row, now) && row->priority == self->priority) {
      return true;
    }
  }
  return false;
}

enum queue_company neighbours_company(const struct row *self, struct table_view table, int64_t now) {
  if (is_below_higher_priority(self, table, now)) {
    return QUEUE_BELOW_HIGHER_PRIORITY;
  }
  if (has_recent_equal(self, table, now)) {
    return QUEUE_BESIDE_OTHERS;
  }
  return neighbours_are_contending(self, table, now) ? QUEUE_ABOVE_OTHERS : QUEUE_ALONE;
}

bool neighbours_allow_preemption(const struct row *self, struct table_view table, int64_t now) {
  /* A stopped stream counts as idle although its last kernel may run on, which would loosen a ceiling. */
  if (row_has_ceiling(self)) {
    return false;
  }
  return is_below_higher_priority(self, table, now) && !has_recent_equal(self, table, now);
}
