/* Copying whole cache lines as fast as one core can. Addresses and lengths are multiples of LINE_BYTES. */
#ifndef GORUN_HOSTCOPY_LINES_H
#define GORUN_HOSTCOPY_LINES_H

#include <stddef.h>

#define LINE_BYTES 64

/* For data that is about to be read again. */
void lines_copy_into_cache(void *to, const void *from, size_t bytes);

/* For data that is not, which would only push the window out of the cache. */
void lines_copy_past_cache(void *to, const void *from, size_t bytes);

#endif
