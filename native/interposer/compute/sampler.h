/* The thread that measures GPU time. It asks the driver, a few thousand times a second, whether each recently used
 * stream has work in flight, and reports the result to share.h. With nothing to watch, it sleeps. */
#ifndef GORUN_SAMPLER_H
#define GORUN_SAMPLER_H

#include "streams.h"

/* Starts the thread, unless it is running. Returns false, with the reason logged, if it cannot. */
bool sampler_start(void);

/* Has the sampler watch a stream that has had a launch, waking it if it sleeps. */
void sampler_watch(struct tracked_stream *stream);

#endif
