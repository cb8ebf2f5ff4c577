/* The copy engine: moves data between a GPU and pageable host memory at about the link's speed.
 *
 * Blocks pass through a small pinned window. The GPU copies between its own memory and the window, while worker threads
 * copy between the window and the rest of host memory. The window is fastest when it fits in the CPU's cache.
 *
 * An engine moves data one way at a time, so a full-duplex switch uses two. Only its caller calls the driver: the calls
 * below must be serialised, with the context in which the engine was opened current. */
#ifndef GORUN_HOSTCOPY_ENGINE_H
#define GORUN_HOSTCOPY_ENGINE_H

#include <stdbool.h>

#include "../cuda/cuda_functions.h"

#define HOSTCOPY_DEFAULT_BLOCK_BYTES (1 << 20)
#define HOSTCOPY_DEFAULT_WINDOW_BLOCKS 48

/* The workers of each direction. An engine that is used in one direction only needs none for the other. */
struct hostcopy_threads {
  int to_device;
  int to_host;
};

struct hostcopy_options {
  size_t block_bytes; /* whole pages of the host */
  int window_blocks;
  struct hostcopy_threads threads;
};

/* The host's side begins at a page, and its length is whole pages. */
struct hostcopy_transfer {
  bool to_device;
  bool is_pinned; /* the host's side is, so it needs no window */
  CUdeviceptr device;
  void *host;
  size_t bytes;
};

struct hostcopy;

/* Divides so many CPUs between the two directions, which run at once in a switch. */
struct hostcopy_threads hostcopy_default_threads(int cpus);

CUresult hostcopy_open(const struct cuda_driver *driver, struct hostcopy_options options, struct hostcopy **engine);

/* Frees an engine that has finished. If its context has been destroyed, the driver is not called. */
void hostcopy_close(struct hostcopy *engine, bool has_context);

/* Makes the engine's context current on this thread. */
CUresult hostcopy_use_context(const struct hostcopy *engine);

/* Starts a transfer, and returns once its last block is under way. Transfers finish in order.
 * The engine must have threads for its direction. */
CUresult hostcopy_submit(struct hostcopy *engine, struct hostcopy_transfer transfer);

/* Waits for every transfer. After an error, here or in hostcopy_submit, the engine is empty, and the transfers that
 * had not finished are incomplete. */
CUresult hostcopy_finish(struct hostcopy *engine);

/* Running totals. A transfer is complete once the second reaches what the first was just after it was submitted. */
uint64_t hostcopy_submitted_blocks(const struct hostcopy *engine);
uint64_t hostcopy_finished_blocks(const struct hostcopy *engine);

#endif
