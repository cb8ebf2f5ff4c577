/* The slow path of a launch, and the only place where a launch waits. */
#ifndef GORUN_THROTTLE_H
#define GORUN_THROTTLE_H

#include "streams.h"

/* Blocks until the stream may have another launch: until its queue is short enough, and the job is not paused. Then
 * grants it a new batch, of which this launch is the first. */
void throttle_admit(struct tracked_stream *stream, CUstream handle);

#endif
