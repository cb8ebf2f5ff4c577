/* The node's swap table, swap.v1.table in the node directory. It has a row (policy/row.h) for each process and GPU that
 * swaps. It is one file for all GPUs, since a job gives way on all of its own at once.
 *
 * It is a file of the scheduler's kind (compute/table.h), and as untrusted. Any thread may call these functions. */
#ifndef GORUN_SWAP_TABLE_H
#define GORUN_SWAP_TABLE_H

#include "../compute/table.h"
#include "../core/gpu.h"
#include "policy/row.h"

/* The table at one moment. It is too large for a stack. */
struct swap_snapshot {
  struct swap_row rows[MAX_GPUS + TABLE_MAX_ROWS]; /* the other processes' begin at MAX_GPUS */
  int other_count;
  int64_t now;
  struct table_ticket ticket;
};

/* Returns the key of this process's job. */
uint64_t swap_table_job_key(void);

/* Returns the key of the GPU with this UUID. */
uint64_t swap_table_gpu_key(const char *uuid);

/* Reads the other processes' rows. */
void swap_table_read(struct swap_snapshot *snapshot);

/* Returns a view of the snapshot, with this process's own rows put in front. */
struct swap_view swap_table_view(struct swap_snapshot *snapshot, const struct swap_row *own_rows, int own_count);

/* Writes this process's row for a device. */
void swap_table_write(CUdevice device, const struct swap_row *row);

/* Has every swapper on the node, this process's too, read the table again at once. */
void swap_table_wake(void);

#endif
