/* Policy: how one call that puts work on a stream is described to the scheduler. */
#ifndef GORUN_POLICY_WORK_H
#define GORUN_POLICY_WORK_H

#include <stdbool.h>
#include <stdint.h>

#include "../../core/arithmetic.h"

/* The parts of a GPU that run independently, and so are scheduled separately. */
enum resource {
  RESOURCE_COMPUTE,  /* kernels, graphs, memsets, and copies within the device */
  RESOURCE_COPY_IN,  /* the link, from the host to the device */
  RESOURCE_COPY_OUT, /* the link, from the device to the host */
  RESOURCE_COUNT,
};

/* A kernel that waits for other GPUs keeps all of its blocks resident, so it has few. NCCL uses at most this many. */
#define WORK_MAX_WAITING_BLOCKS 64

/* A smaller copy occupies the link for less time than scheduling it would take. */
#define WORK_MIN_LINK_BYTES (256 * KIB)

struct work {
  uint64_t key; /* the same for calls that should take about as long; never 0 */
  enum resource resource;
  bool may_wait; /* it could be a collective, which stays in flight until its peers arrive */
};

/* Sizes within a factor of two share a key, so that a program with varying shapes does not keep making new ones. */
static inline uint64_t work_key(uint64_t identity, uint64_t size) {
  uint64_t size_class = (uint64_t)__builtin_clzll(size | 1);
  return hash_u64(identity ^ size_class << 56) | 1;
}

static inline struct work work_of_kernel(const void *function, uint64_t blocks) {
  return (struct work){.key = work_key((uintptr_t)function, blocks), .may_wait = blocks <= WORK_MAX_WAITING_BLOCKS};
}

/* A graph may hold collectives. */
static inline struct work work_of_graph(const void *exec) {
  return (struct work){.key = work_key((uintptr_t)exec, 1), .may_wait = true};
}

/* A copy or a memset. The numbers of the resources are no function's address. */
static inline struct work work_of_transfer(enum resource resource, uint64_t bytes) {
  return (struct work){.key = work_key(resource, bytes), .resource = resource};
}

/* An operation that does nothing but wait, such as cuStreamWaitValue32. */
static inline struct work work_of_wait(void) {
  return (struct work){.key = work_key(RESOURCE_COUNT, 1), .may_wait = true};
}

#endif
