/* The table of counted allocations that a context owns, by the address or handle through which they are freed. */
#ifndef GORUN_ALLOCATIONS_H
#define GORUN_ALLOCATIONS_H

#include "../../handlemap/handlemap.h"
#include "account.h"

/* Handles of different types may have equal values, so each type has its own table. */
enum handle_type {
  HANDLE_POINTER,
  HANDLE_ARRAY,
  HANDLE_CONTEXT,
  HANDLE_TYPES,
};

/* An allocation that has been counted, but that the driver has yet to make. Its account has a change in progress. */
struct new_allocation {
  const struct gpu *gpu;
  CUcontext owner;
  enum memory_kind kind;
  uint64_t bytes;
};

/* Records the allocation under the handle that the driver returned, and ends the change. A handle of 0 means that the
 * driver made nothing, and the bytes are no longer counted. */
void allocations_add(const struct new_allocation *allocation, enum handle_type type, uint64_t handle);

/* An allocation that the driver is about to free. */
struct pending_free {
  const struct gpu *gpu; /* null if the allocation was never counted */
  enum handle_type type;
  struct handle_entry entry;
};

/* These two surround the driver's call that frees a handle. The record is removed first, because the driver may give
 * the same handle to another thread at once. The second puts it back if `result` is an error, and returns `result`. */
void allocations_begin_free(struct pending_free *pending, enum handle_type type, uint64_t handle);
CUresult allocations_end_free(const struct pending_free *pending, CUresult result);

/* Stops counting a context that has been destroyed, and all that it owned. */
void allocations_remove_context(CUcontext context);

#endif
