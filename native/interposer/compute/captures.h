/* The stream captures in progress. Querying any stream could invalidate one, so meanwhile every launch is followed by a
 * marker, and only markers are queried. */
#ifndef GORUN_CAPTURES_H
#define GORUN_CAPTURES_H

#include "../core/driver.h"

/* Reports whether any capture is in progress. It takes no lock. */
bool captures_are_active(void);

/* Records a capture that is about to begin on this stream, and closes every stream's fast path. Returns false if the
 * host is out of memory. */
bool captures_begin(CUstream handle);

/* Forgets the capture that began on this stream, if one did: it has ended, or has failed to begin. */
void captures_end(CUstream handle);

/* Forgets the captures of a context that has been destroyed. The caller holds streams_lock. */
void captures_forget_context(CUcontext context);

#endif
