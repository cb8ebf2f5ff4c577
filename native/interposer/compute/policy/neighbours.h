/* Policy: who else is on the GPU, which decides whether a process takes turns and how much it may queue. `self` is that
 * process's own row. */
#ifndef GORUN_POLICY_NEIGHBOURS_H
#define GORUN_POLICY_NEIGHBOURS_H

#include "queue.h"
#include "survey.h"

/* Reports whether there is another tenant to take turns with, and any has asked for a priority or a share. */
bool neighbours_want_turns(const struct row *self, struct table_view table, int64_t now);

/* Returns who else uses the GPU, which decides how much work may be queued. */
enum queue_company neighbours_company(const struct row *self, struct table_view table, int64_t now);

/* Reports whether another tenant has used the GPU lately, and so may be waiting to hear of a turn's end. */
bool neighbours_are_contending(const struct row *self, struct table_view table, int64_t now);

/* Reports whether a tenant of lower priority has used the GPU lately, and so may have work to stop. */
bool neighbours_have_lower_priority(const struct row *self, struct table_view table, int64_t now);

/* Reports whether the process should queue its compute so that a higher priority can stop it. Not beside an equal,
 * since both would resume at once, whatever their shares. */
bool neighbours_allow_preemption(const struct row *self, struct table_view table, int64_t now);

/* Returns the number of processes in the table, counting this one. */
int neighbours_count_processes(struct table_view table, int64_t now);

#endif
