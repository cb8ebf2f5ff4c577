/* Knowing that a job has living processes, even if its files have been removed.
 *
 * Each member holds a read lock on one byte of the files' *directory*. The file's name chooses a range of bytes, and
 * the epoch (region.h) of the member's region chooses the byte. The caller serialises presence_announce and
 * presence_leave. */
#ifndef GORUN_PRESENCE_H
#define GORUN_PRESENCE_H

#include <stdbool.h>
#include <stdint.h>

/* Shows this process as a member in this epoch, and in no other. It shows nothing if the directory cannot be read. */
void presence_announce(const char *region_path, uint32_t epoch);

/* Withdraws the announcement. In a forked child it leaves the parent's alone. */
void presence_leave(void);

/* Reports whether any member is in another epoch than this one. No member is in epoch 0. */
bool presence_outside_epoch(const char *region_path, uint32_t epoch);

#endif
