/* Turns samples of a tenant's streams into its use of the GPU: budget spent, and turns renewed or ended. */
#ifndef GORUN_USAGE_H
#define GORUN_USAGE_H

#include "streams.h"

/* Samples the tenant's streams, counts the time since the last observation, and publishes the result. If the tenant may
 * not go on launching, it closes their fast paths. is_blocked says that the caller is a launch that must wait.
 *
 * Returns true while there is anything to watch. The caller holds streams_lock, has relaxed the capture mode, and has
 * read the table. */
bool usage_observe(struct tenant *tenant, bool is_blocked, int64_t now);

/* Like usage_observe, but only counts the time. It is for a thread that is about to launch, whose idle streams must not
 * end the turn. */
void usage_count(struct tenant *tenant, int64_t now);

#endif
