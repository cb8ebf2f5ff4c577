/* Markers are CUDA events recorded between batches of launches. They keep a stream's queue model (policy/queue.h) in
 * step with the GPU, and time single launches (costs.h).
 *
 * Each function takes the stream's lock. The caller has relaxed the capture mode. */
#ifndef GORUN_MARKERS_H
#define GORUN_MARKERS_H

#include "streams.h"

/* Opens a batch of short launches with room for allowance_ns, of which this launch takes typical_ns. */
void markers_open_batch(struct tracked_stream *stream, struct work work, int64_t typical_ns, int64_t allowance_ns,
                        int64_t now);

/* Opens the batch of a single launch, which is about to be made. markers_close must follow it. */
void markers_open_single(struct tracked_stream *stream, CUstream handle, struct batch single, int64_t now);

/* Ends the open batch with a marker, if it has had any launches. */
void markers_close(struct tracked_stream *stream, CUstream handle);

/* Adds work that does not wait to the open batch of short launches. Returns false if there is none with room for it. */
bool markers_join_batch(struct tracked_stream *stream, int64_t typical_ns);

/* Drops the batches that the GPU has finished. The caller holds the stream's lock. */
void markers_poll_locked(struct tracked_stream *stream, int64_t now);

/* Updates stream->status. It does not wait for the stream's lock, whose holder may be blocked in the driver: the status
 * then stays as it was. The caller holds streams_lock. */
void markers_sample(struct tracked_stream *stream, int64_t now);

#endif
