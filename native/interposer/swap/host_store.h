/* The pageable host memory that holds chunks while they are off the GPU.
 *
 * Faulting pages in is slower than the link. So a chunk that has gone back to the GPU keeps its pages for next time,
 * but lets the kernel take them whenever it needs them. */
#ifndef GORUN_SWAP_HOST_STORE_H
#define GORUN_SWAP_HOST_STORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeroes is a block with no memory. */
struct host_block {
  void *memory;
  bool is_claimed; /* the kernel cannot take its pages */
};

/* Frees a block. Any thread may call this; the rest are for the swapper. */
void host_store_free(struct host_block *block, size_t bytes);

/* Makes a block ready to be written. Returns false if the host, or the cgroup, cannot spare the memory. */
bool host_store_claim(struct host_block *block, size_t bytes);

/* Gives up the pages of a block whose content is no longer needed. */
void host_store_give_up(struct host_block *block, size_t bytes);

/* Reports whether memory is so short that pages should be given up at once. */
bool host_store_is_short(void);

/* Returns the most that the job may keep in host memory. */
int64_t host_store_limit_bytes(void);

/* Returns what the host could give now, in order that another job can grow. */
int64_t host_store_spare_bytes(void);

#endif
