/* Access to HAMi's cache file (policy/layout.h), which three parties use: the monitor, this container's processes, and
 * perhaps a process that still runs HAMi-core. While one of those has the file, nothing here writes to it.
 *
 * The monitor maps the file once, so it is never replaced or shortened. It is not mapped here, so truncating it harms
 * no process. A process owns a slot by a lock, which the kernel drops at its death. One thread makes all these calls.
 */
#ifndef GORUN_HAMI_CACHE_FILE_H
#define GORUN_HAMI_CACHE_FILE_H

#include <stdbool.h>

#include "policy/layout.h"

/* Opens the file, makes it if need be, and keeps HAMi-core from starting on it until cache_file_end. It never waits.
 * Returns false if the file may not be written now. Otherwise it gives the trailer as it stands. */
bool cache_file_begin(struct hami_trailer *trailer);
void cache_file_end(void);

/* The rest may be called only between those two. */

/* Writes a field of struct hami_file. */
#define CACHE_FILE_WRITE(field, value)                                             \
  do {                                                                             \
    __typeof__(((struct hami_file *)0)->field) written = (value);                  \
    cache_file_write(offsetof(struct hami_file, field), &written, sizeof written); \
  } while (0)

void cache_file_write(size_t offset, const void *data, size_t bytes);

/* Writes this process's slot, taking a free one at first. */
void cache_file_write_slot(const struct hami_slot *slot, const struct hami_trailer *trailer);

/* Clears the slots of processes that have died. */
void cache_file_reap(const struct hami_trailer *trailer);

#endif
