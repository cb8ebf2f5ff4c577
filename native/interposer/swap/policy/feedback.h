/* Policy: a process's place in the feedback queue.
 *
 * A process that uses the GPU in short bursts stays at level 0, and displaces those of later levels at once. One that
 * keeps using it sinks, and its turns get longer, so that they pay for the switch. */
#ifndef GORUN_SWAP_POLICY_FEEDBACK_H
#define GORUN_SWAP_POLICY_FEEDBACK_H

#include "row.h"

/* After waiting this long, a process gets one turn whatever the others' priorities. */
#define FEEDBACK_MAX_WAIT (30 * SECONDS)

/* All zeroes is a newcomer. */
struct feedback {
  int64_t observed_at;
  int64_t active_at; /* when it was last seen working */
  int64_t wanted_at; /* when it was last seen working or waiting */
  int64_t usage_ns;  /* grows while it works, and shrinks while it rests */
  int64_t linger_ns; /* the gaps in its work that have turned out too short to lend the GPU in */
  int64_t turn_began;
  int64_t switch_ns; /* how long its memory last took to come back */
  bool is_busy;
  bool is_overdue;
};

/* Records what the process has done since the last call. waiting_since is 0 if no call is waiting. */
void feedback_observe(struct feedback *feedback, bool has_worked, int64_t waiting_since, int64_t now);

/* Records that a process which gave way while it was idle wants the GPU again. It is too soon if the job that it gave
 * way to has not even begun to run. Call it before feedback_observe. */
void feedback_note_return(struct feedback *feedback, bool is_too_soon, int64_t now);

/* Records that its memory has come back, which took switch_ns. */
void feedback_begin_turn(struct feedback *feedback, int64_t switch_ns, int64_t now);

int feedback_level(const struct feedback *feedback);
int64_t feedback_turn_ends(const struct feedback *feedback);

#endif
