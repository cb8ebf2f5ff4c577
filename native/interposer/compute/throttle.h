/* The slow path of a launch, and the only place where a launch waits. */
#ifndef GORUN_THROTTLE_H
#define GORUN_THROTTLE_H

#include "streams.h"

/* Blocks until the stream may have this work: until its queue is short enough, the job is within its ceiling, and it
 * has the turn. Then opens a new batch, of which this work is the first or the only launch. Work of medium length
 * may join the open batch instead (policy/estimate.h). */
void throttle_admit(struct tracked_stream *stream, CUstream handle, struct work work);

#endif
