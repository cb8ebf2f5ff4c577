#include "budget.h"

#include "../../core/arithmetic.h"

/* Drops budget saved before the window. A time too far ahead is from before a reboot, or garbage. */
static int64_t clamp_to_window(int64_t earned_at, int64_t now) {
  int64_t window_start = now - BUDGET_WINDOW;
  bool is_impossible = earned_at > now + 2 * BUDGET_MAX_OVERRUN;
  return is_impossible ? window_start : max_i64(earned_at, window_start);
}

int64_t budget_cost(int64_t busy_ns, int limit_percent, int processes) {
  return busy_ns * 100 / limit_percent / processes;
}

int64_t budget_spend(int64_t earned_at, int64_t cost_ns, int64_t now) {
  return min_i64(clamp_to_window(earned_at, now) + cost_ns, now + BUDGET_MAX_OVERRUN);
}

bool budget_pauses_between_steps(const struct steps *steps) {
  return steps->length_ns >= BUDGET_SHORTEST_CHECKED_STEP && steps->length_ns < STEPS_SHORTEST_DIVISIBLE;
}

struct budget_pacing budget_choose_pacing(const struct steps *steps, bool is_between_steps, int limit_percent,
                                          int64_t waited_at, int64_t now) {
  bool uses_collectives = waited_at != 0 && now - waited_at < BUDGET_COLLECTIVE_MEMORY;
  if (uses_collectives) {
    return (struct budget_pacing){.margin_ns = BUDGET_COLLECTIVE_MARGIN};
  }

  /* The margin is the same either way, or a step would take that much longer whenever the choice changed. */
  struct budget_pacing pacing = {.margin_ns = min_i64(steps->length_ns / 2, BUDGET_LONGEST_MARGIN)};
  if (budget_pauses_between_steps(steps)) {
    pacing.grace_ns = is_between_steps ? -pacing.margin_ns : budget_cost(steps->length_ns, limit_percent, 1);
  }
  return pacing;
}

int64_t budget_pause_left(int64_t earned_at, int64_t margin_ns, int64_t now) {
  return max_i64(clamp_to_window(earned_at, now) + margin_ns - now, 0);
}

int64_t budget_paused_since(struct budget budget, struct budget_pacing pacing, int64_t now) {
  if (budget.paused_since == 0) {
    return clamp_to_window(budget.earned_at, now) > now + pacing.grace_ns ? now : 0;
  }
  return budget_pause_left(budget.earned_at, pacing.margin_ns, now) > 0 ? budget.paused_since : 0;
}

int64_t budget_remaining(int64_t earned_at, int limit_percent, int64_t now) {
  /* The job goes on earning while it runs, so its savings drain only at the rate by which it exceeds its share. */
  int64_t saved_ns = max_i64(now - clamp_to_window(earned_at, now), 0);
  return saved_ns * limit_percent / (100 - limit_percent);
}
