#include "graph.h"

#include <stdlib.h>

CUgraph graph_create(void) {
  CUgraph graph = calloc(1, sizeof *graph);
  if (graph) {
    graph->references = 1;
  }
  return graph;
}

void graph_release(CUgraph graph) {
  if (--graph->references > 0) {
    return;
  }

  while (graph->nodes.first) {
    struct work_item *node = work_list_pop(&graph->nodes);
    if (node->node_type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      free(graph_memory_node(node)->memory);
    }
    free(node);
  }
  free(graph);
}

CUresult cuGraphDestroy(CUgraph graph) {
  if (!graph) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  graph_release(graph);
  return CUDA_SUCCESS;
}

/* With null `nodes`, only counts them. Otherwise gives at most *count of them. */
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
  if (!graph) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  size_t room = nodes ? *count : SIZE_MAX;
  size_t found = 0;
  for (struct work_item *node = graph->nodes.first; node && found < room; node = node->next) {
    if (nodes) {
      nodes[found] = (CUgraphNode)node;
    }
    found++;
  }

  *count = found;
  return CUDA_SUCCESS;
}

static const struct work_item *node_of(CUgraphNode handle) {
  return (const struct work_item *)handle;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
  *type = node_of(node)->node_type;
  return CUDA_SUCCESS;
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS *params) {
  if (node_of(node)->node_type != CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  const struct memory_node *allocation = graph_memory_node(node_of(node));
  *params = (CUDA_MEM_ALLOC_NODE_PARAMS){
      .poolProps.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = allocation->device},
      .bytesize = allocation->bytes,
      .dptr = device_pointer(allocation->memory),
  };
  return CUDA_SUCCESS;
}

CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr *pointer) {
  if (node_of(node)->node_type != CU_GRAPH_NODE_TYPE_MEM_FREE) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  *pointer = device_pointer(graph_memory_node(node_of(node))->memory);
  return CUDA_SUCCESS;
}
