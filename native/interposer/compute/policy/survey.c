#include "survey.h"

#include <stddef.h>

/* Tenants without a share divide what the shares leave, but at least this. */
#define MIN_UNCLAIMED_WEIGHT (SURVEY_FULL_WEIGHT / 20)

const struct row *survey_other_row(struct table_view table, int index, int64_t now) {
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

bool survey_goes_before(const struct row *a, const struct row *b, enum resource resource) {
  int64_t lead = lead_of(a->claims[resource].virtual_ns, b->claims[resource].virtual_ns);
  return lead != 0 ? lead < 0 : a->tenant < b->tenant;
}

static void survey_traits(struct survey *survey, const struct row *row) {
  survey->shortest_step_us = (uint32_t)min_i64(survey->shortest_step_us, row->step_us);
  survey->any_is_launch_bound |= (row->flags & ROW_IS_LAUNCH_BOUND) != 0;

  bool has_ceiling = row_has_ceiling(row);
  survey->any_has_ceiling |= has_ceiling;
  survey->any_lacks_ceiling |= !has_ceiling;
}

static void survey_sibling(struct survey *survey, const struct row *row, enum resource resource, int64_t now) {
  const struct claim *claim = &row->claims[resource];
  if (is_active(claim, now)) {
    survey_traits(survey, row);
  }
  if (are_related(claim->virtual_ns, survey->virtual_ns) && lead_of(claim->virtual_ns, survey->virtual_ns) > 0) {
    survey->virtual_ns = claim->virtual_ns;
  }
  if (is_running(claim, now)) {
    survey->running_processes++;
    survey->turn_began = clamp_i64(claim->turn_began, 0, survey->turn_began);
  }
}

static void survey_equal(struct survey *survey, const struct row *row, enum resource resource, int64_t now) {
  if (!survey->leading_equal || survey_goes_before(survey->leading_equal, row, resource)) {
    survey->leading_equal = row;
  }
  if (!is_active(&row->claims[resource], now)) {
    return;
  }

  survey->active_equals++;
  survey->running_equals += is_running(&row->claims[resource], now);
  survey_traits(survey, row);
  if (!survey->next_equal || survey_goes_before(row, survey->next_equal, resource)) {
    survey->next_equal = row;
  }
}

bool survey_others_are_copying(const struct row *self, struct table_view table, int64_t now) {
  for (int index = 0; index < table.count; index++) {
    const struct row *row = survey_other_row(table, index, now);
    if (!row || row->tenant == self->tenant) {
      continue;
    }
    if (is_running(&row->claims[RESOURCE_COPY_IN], now) || is_running(&row->claims[RESOURCE_COPY_OUT], now)) {
      return true;
    }
  }
  return false;
}

struct survey survey_table(const struct row *self, struct table_view table, enum resource resource, int64_t now) {
  const struct claim *own = &self->claims[resource];
  struct survey survey = {.virtual_ns = own->virtual_ns, .turn_began = now, .shortest_step_us = UINT32_MAX};
  survey_sibling(&survey, self, resource, now);
  survey_traits(&survey, self);

  for (int index = 0; index < table.count; index++) {
    const struct row *row = survey_other_row(table, index, now);
    if (!row) {
      continue;
    }

    if (row->tenant == self->tenant) {
      survey_sibling(&survey, row, resource, now);
    } else if (row->priority == self->priority) {
      survey_equal(&survey, row, resource, now);
    } else if (row->priority < self->priority) {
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
static bool is_first_active_row(const struct row *self, struct table_view table, int index, enum resource resource,
                                int64_t now) {
  const struct row *row = survey_other_row(table, index, now);
  bool is_equal = row && row->tenant != self->tenant && row->priority == self->priority;
  if (!is_equal || !is_active(&row->claims[resource], now)) {
    return false;
  }

  for (int earlier = 0; earlier < index; earlier++) {
    const struct row *other = survey_other_row(table, earlier, now);
    if (other && other->tenant == row->tenant && is_active(&other->claims[resource], now)) {
      return false;
    }
  }
  return true;
}

int survey_weight(const struct row *self, struct table_view table, enum resource resource, int64_t now) {
  const int per_percent = SURVEY_FULL_WEIGHT / 100;
  if (self->share_percent != 0) {
    return self->share_percent * per_percent;
  }

  int64_t unclaimed = SURVEY_FULL_WEIGHT;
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
