/* Saying who holds the memory that a job is waiting for. */
#ifndef GORUN_SWAP_HOLDERS_H
#define GORUN_SWAP_HOLDERS_H

#include <stddef.h>

#include "policy/row.h"

#define HOLDERS_TEXT_BYTES 600

/* Describes the other processes that have memory on the GPUs of the view's first own_count rows. */
void holders_describe(struct swap_view view, int own_count, char text[HOLDERS_TEXT_BYTES]);

#endif
