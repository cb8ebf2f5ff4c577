/* Graphs. A graph here is the work of one stream, in order, and each piece of work is a node. */
#ifndef GORUN_CPUDRIVER_GRAPH_H
#define GORUN_CPUDRIVER_GRAPH_H

#include <stdatomic.h>

#include "api.h"
#include "work.h"

struct CUgraph_st {
  atomic_int references;  /* its handle, each executable made from it, and each queued launch */
  struct work_list nodes; /* unchanged once the capture has ended */
};

/* The arguments of a node that allocates or frees memory. */
struct memory_node {
  void *memory; /* the allocating node owns it for as long as the graph lives */
  uint64_t bytes;
  CUdevice device;
};

/* The node's type must be CU_GRAPH_NODE_TYPE_MEM_ALLOC or CU_GRAPH_NODE_TYPE_MEM_FREE. */
static inline const struct memory_node *graph_memory_node(const struct work_item *node) {
  return (const struct memory_node *)node->args;
}

/* Returns an empty graph with one reference, or null if the host is out of memory. */
CUgraph graph_create(void);

static inline void graph_retain(CUgraph graph) {
  graph->references++;
}

/* Drops a reference, and frees the graph if that was the last. */
void graph_release(CUgraph graph);

#endif
