/* Surviving the truncation of a mapped file. Touching a page past a file's end raises SIGBUS, which would kill the
 * program. */
#ifndef GORUN_TRUNCATION_H
#define GORUN_TRUNCATION_H

#include <stddef.h>

/* Installs a handler that replaces this mapping with private zeroes at its first SIGBUS. Every other SIGBUS goes where
 * it went before. Call it once. */
void truncation_guard(void *mapping, size_t bytes);

#endif
