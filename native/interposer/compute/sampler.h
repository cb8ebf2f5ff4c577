/* The scheduler's thread. While any stream has had work lately, it observes each tenant a few thousand times a second
 * (usage.h). Otherwise it wakes only to renew this process's rows, and to see whether scheduling has been turned on. */
#ifndef GORUN_SAMPLER_H
#define GORUN_SAMPLER_H

#include "streams.h"

/* Starts the thread, unless it is running. Returns false, with the reason logged, if it cannot. The caller holds
 * streams_lock. */
bool sampler_start(void);

/* Gives each tenant the share and priority in core/changes.h, and turns scheduling on if they need it. */
void sampler_apply_changes(void);

/* Has the sampler watch a stream that has had a launch, waking it if it sleeps. */
void sampler_watch(struct tracked_stream *stream);

#endif
