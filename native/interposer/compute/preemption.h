/* Preemption between kernels, which lets a stream below a higher priority keep work queued.
 *
 * Work that is queued cannot be recalled, but it can be made to wait. Each batch begins with a preemption point: a
 * stream wait on a flag in host memory. A thread clears the flag while a higher priority is active, and the stream then
 * stops at its next point. That thread takes no lock and never calls the driver, so nothing that waits for the GPU can
 * keep it from setting the flag again.
 *
 * Only streams of a primary context have preemption points. The others keep a short queue instead (policy/queue.h). */
#ifndef GORUN_PREEMPTION_H
#define GORUN_PREEMPTION_H

#include "streams.h"

/* Reports whether this work needs a preemption point and can have one. The first such call sets the device up. */
bool preemption_prepare(const struct tracked_stream *stream, struct work work);

/* Queues a preemption point, for work that preemption_prepare has accepted. */
void preemption_add_point(const struct tracked_stream *stream, CUstream handle);

/* Reports whether the stream has stopped, or will at its next preemption point. */
bool preemption_has_stopped(const struct tracked_stream *stream);

/* Notes that a context has been destroyed. The caller holds streams_lock. */
void preemption_forget_context(CUcontext context);

#endif
