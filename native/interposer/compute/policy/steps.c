#include "steps.h"

#include "../../core/arithmetic.h"

/* A window lasts for the shorter of these if it holds a wait, and otherwise until one comes or the longer is up. */
#define SHORTEST_WINDOW (50 * MILLISECONDS)
#define LONGEST_WINDOW (1 * SECONDS)

void steps_update(struct steps *steps, struct step_totals totals, int64_t now) {
  struct step_totals before = steps->at_window_start;
  int64_t waits = totals.waits - before.waits;
  if (now - steps->window_began < (waits != 0 ? SHORTEST_WINDOW : LONGEST_WINDOW)) {
    return;
  }

  int64_t busy_ns = totals.busy_ns - before.busy_ns;
  int64_t blocked_ns = totals.blocked_ns - before.blocked_ns;

  /* Each can be too long. A tiny kernel's estimate is mostly the markers that timed it, and a turn may be shared. */
  int64_t work_ns = min_i64(totals.queued_ns - before.queued_ns, totals.turn_ns - before.turn_ns);

  /* Once it runs with others it waits for their time slices too, and that must not change the verdict back. */
  int64_t most_blocked_ns = steps->is_launch_bound ? busy_ns * 4 / 5 : busy_ns / 2;

  *steps = (struct steps){
      .length_ns = waits != 0 ? work_ns / waits : 0,
      .is_launch_bound = blocked_ns < most_blocked_ns,
      .at_window_start = totals,
      .window_began = now,
  };
}
