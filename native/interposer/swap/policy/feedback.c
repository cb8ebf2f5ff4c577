#include "feedback.h"

#include "../../core/arithmetic.h"

#define MAX_USAGE (6 * SECONDS)
/* A rest of this length makes any process interactive again. */
#define FULL_REST (1 * SECONDS)
#define MAX_LINGER (500 * MILLISECONDS)
#define MAX_TURN (20 * SECONDS)

static const struct level {
  int64_t from_usage_ns;
  int64_t linger_ns; /* how long it may make no call, and still count as busy */
  int64_t turn_ns;   /* the shortest turn beside an equal ... */
  int switches;      /* ... and how many switches long it is at least */
} levels[SWAP_LEVELS] = {
    {.from_usage_ns = 0, .linger_ns = 15 * MILLISECONDS, .turn_ns = 500 * MILLISECONDS, .switches = 2},
    {.from_usage_ns = 1 * SECONDS, .linger_ns = 100 * MILLISECONDS, .turn_ns = 2 * SECONDS, .switches = 10},
    {.from_usage_ns = 5 * SECONDS, .linger_ns = 100 * MILLISECONDS, .turn_ns = 4 * SECONDS, .switches = 20},
};

int feedback_level(const struct feedback *feedback) {
  int level = SWAP_LEVELS - 1;
  while (feedback->usage_ns < levels[level].from_usage_ns) {
    level--;
  }
  return level;
}

int64_t feedback_turn_ends(const struct feedback *feedback) {
  const struct level *level = &levels[feedback_level(feedback)];
  return feedback->turn_began + clamp_i64(level->switches * feedback->switch_ns, level->turn_ns, MAX_TURN);
}

static void observe_rest(struct feedback *feedback, int64_t elapsed, int64_t now) {
  int64_t rested = now - feedback->wanted_at;
  if (rested > max_i64(levels[feedback_level(feedback)].linger_ns, feedback->linger_ns)) {
    feedback->is_busy = false;
    feedback->is_overdue = false;
  }
  feedback->usage_ns = rested >= FULL_REST ? 0 : max_i64(feedback->usage_ns - elapsed, 0);
}

void feedback_observe(struct feedback *feedback, bool has_worked, int64_t waiting_since, int64_t now) {
  int64_t elapsed = feedback->observed_at != 0 ? now - feedback->observed_at : 0;
  feedback->observed_at = now;
  if (!has_worked && waiting_since == 0) {
    observe_rest(feedback, elapsed, now);
    return;
  }

  if (!feedback->is_busy) {
    feedback->turn_began = now;
  }
  feedback->is_busy = true;
  feedback->wanted_at = now;

  if (has_worked) {
    feedback->active_at = now;
    feedback->usage_ns = min_i64(feedback->usage_ns + elapsed, MAX_USAGE);
  }

  if (waiting_since != 0) {
    feedback->is_overdue |= now - waiting_since >= FEEDBACK_MAX_WAIT;
  } else if (now >= feedback_turn_ends(feedback)) {
    feedback->is_overdue = false;
  }
}

void feedback_note_return(struct feedback *feedback, bool is_too_soon, int64_t now) {
  int64_t gap = now - feedback->wanted_at;
  if (is_too_soon && gap < MAX_LINGER) {
    feedback->linger_ns = min_i64(gap + gap / 2, MAX_LINGER);
  } else {
    feedback->linger_ns /= 2;
  }
}

void feedback_begin_turn(struct feedback *feedback, int64_t switch_ns, int64_t now) {
  feedback->switch_ns = switch_ns;
  feedback->turn_began = now;
}
