/* Markers are CUDA events recorded between batches of launches. They keep a stream's queue model (policy/queue.h) in
 * step with the GPU. */
#ifndef GORUN_MARKERS_H
#define GORUN_MARKERS_H

#include "streams.h"

/* Ends the current batch with a marker, if it has had any launches. */
void markers_record(struct tracked_stream *stream, CUstream handle);

/* The caller of these two holds the stream's lock, and has relaxed the capture mode. */

void markers_record_locked(struct tracked_stream *stream, CUstream handle);

/* Removes the batches whose markers the GPU has reached, and updates the estimated time of a launch. */
void markers_poll_locked(struct tracked_stream *stream);

#endif
