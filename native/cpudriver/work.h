/* Work is anything that a stream does in order. Copies, events and graph launches are all written as kernels. */
#ifndef GORUN_CPUDRIVER_WORK_H
#define GORUN_CPUDRIVER_WORK_H

#include "../cuda/cuda_types.h"
#include "../cuda/kernel.h"

/* The part of a GPU that a piece of work would occupy. */
enum engine {
  ENGINE_COMPUTE, /* kernels, memsets, and copies that are not known to involve the host */
  ENGINE_COPY_TO_DEVICE,
  ENGINE_COPY_TO_HOST,

  /* The rest occupy nothing. */
  ENGINE_NONE,  /* bookkeeping, such as recording an event */
  ENGINE_WAIT,  /* waiting for an event or a value, during which other processes may have the device */
  ENGINE_GRAPH, /* a graph launch, which runs each of its nodes as work of its own */
};

/* A piece of work, as its caller describes it. The pointers are borrowed for the length of one call. */
struct work {
  const struct host_kernel *kernel;
  const void *args; /* kernel->args_size bytes */
  long threads;
  enum engine engine;
  uint64_t link_bytes; /* the size of a copy between the host and the device */
};

/* A copy of a piece of work, in a stream's queue or as a node of a graph. */
struct work_item {
  struct work_item *next;
  struct host_kernel kernel;
  long threads;
  enum engine engine;
  uint64_t link_bytes;
  CUgraphNodeType node_type; /* used only in a graph */
  _Alignas(16) char args[];
};

/* A first-in, first-out list that owns its items. All zeroes is an empty list. The caller locks. */
struct work_list {
  struct work_item *first;
  struct work_item *last;
};

/* Copies the work and its arguments to the end of the list. */
CUresult work_list_append(struct work_list *list, const struct work *work);

/* Removes and returns the first item, which the caller must free. Returns null if the list is empty. */
struct work_item *work_list_pop(struct work_list *list);

/* Returns the work that an item holds. It is valid until the item is freed. */
static inline struct work work_of_item(const struct work_item *item) {
  return (struct work){
      .kernel = &item->kernel,
      .args = item->args,
      .threads = item->threads,
      .engine = item->engine,
      .link_bytes = item->link_bytes,
  };
}

#endif
