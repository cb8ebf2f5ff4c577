/* Policy: whose turn it is to use a resource.
 *
 * The GPU's own time slices favour whoever always has work queued. So tenants take short exclusive turns: the highest
 * priority first, and equals by weighted fair queueing. A tenant's virtual time is its time on the resource divided by
 * its weight, and among equals the lowest virtual time goes next.
 *
 * A launch-bound tenant would leave most of an exclusive turn unused. So beside one, equals run at the same time and
 * the GPU's time slices divide it, unless one of them has steps so short that it would spend them waiting for a slice.
 *
 * There is no arbiter. Each process publishes its own row, reads all the others, and comes to its own decision here.
 * Two processes that decide at the same moment may overlap for one turn, which does no harm. */
#ifndef GORUN_POLICY_TURNS_H
#define GORUN_POLICY_TURNS_H

#include "neighbours.h"
#include "steps.h"
#include "survey.h"

/* Within a step, a turn is not ended for an equal before this, which pays for the switch: 0.25 ms on an H200. */
#define TURNS_MIN_TURN (4 * MILLISECONDS)
/* No launch waits longer than this for a turn, whatever the table says. It is all that a low priority is guaranteed. */
#define TURNS_MAX_WAIT (1 * SECONDS)

/* What a process knows of one resource, and does not publish. All zeroes is a newcomer. */
struct turn_memory {
  int64_t counted_until; /* virtual time has been counted up to here */
  int64_t free_until;    /* when the work ends that it queued while nobody else wanted the GPU */
  int64_t last_work_at;  /* when it last launched, or was seen working */
  int64_t left_at;       /* when it last gave up a turn; 0 if it never had one */
  int64_t forced_at;     /* when it took the current turn out of order; else 0 */
  int64_t forced_ns;     /* how long its last turn out of order lasted */
  int64_t owed_ns;       /* virtual time that it is behind by, besides what its row shows */
  bool has_turn;
  bool is_waiting;
};

/* One process, as the functions below read and update it. */
struct contender {
  struct row row;
  struct turn_memory memory[RESOURCE_COUNT];
  bool is_between_steps; /* it has waited for the GPU since it was last let compute */
};

/* Reports whether the compute that a process has already queued must stop for a higher priority. That too lasts for
 * TURNS_MAX_WAIT at most. The caller keeps *preempted_at, which is 0 at first. */
bool turns_preempt(const struct row *self, struct table_view table, int64_t *preempted_at, int64_t now);

/* Asks to launch, with queued_ns of work already queued. Returns true if the process has the turn. Otherwise it is in
 * line, and must ask again within a lease. waiting_since is when this launch first asked. */
bool turns_request(struct contender *self, struct table_view table, enum resource resource, int64_t queued_ns,
                   int64_t waiting_since, int64_t now);

/* Reports whether a process that has the turn may go on launching. */
bool turns_may_continue(const struct contender *self, struct table_view table, enum resource resource, int64_t now);

/* The processes that have the turn, and so divide its time. Both counts include this one. */
struct running {
  int own; /* of its tenant */
  int all;
};

struct running turns_running(const struct contender *self, struct table_view table, enum resource resource,
                             int64_t now);

/* Returns the part of the process's time on the GPU that counts against its tenant's ceiling. */
int64_t turns_charged_time(const struct contender *self, struct table_view table, int64_t busy_ns, int64_t now);

/* Puts what others need to know of the process's steps in its row. */
void turns_describe_steps(struct contender *self, const struct steps *steps);

/* Reports whether the end of a step may end the process's turn, so that it should ask again before its next launch. */
bool turns_end_with_steps(const struct contender *self, struct table_view table, int64_t now);

/* Leaves the line, because the launch now waits for something else. */
void turns_withdraw(struct contender *self, enum resource resource, int64_t now);

/* Records that the process had work on the resource until then, which may be between two updates. */
void turns_note_work(struct contender *self, enum resource resource, int64_t worked_until);

/* Records whether the process has work on the resource: counts its time, and renews or ends its turn. An idle process
 * keeps the turn for a moment, to bridge a gap between its launches, unless is_blocked says that none can come. */
void turns_update(struct contender *self, struct table_view table, enum resource resource, bool is_working,
                  bool is_blocked, int64_t now);

#endif
