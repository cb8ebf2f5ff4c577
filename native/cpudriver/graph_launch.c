/* Executable graphs. An executable shares its graph's nodes, and a launch is one piece of work that runs them all. */
#include <stdlib.h>

#include "engine.h"
#include "graph.h"
#include "graph_memory.h"
#include "recording.h"
#include "stream.h"

struct CUgraphExec_st {
  CUgraph graph;             /* the executable owns one reference */
  struct host_kernel kernel; /* runs the graph, in the background if any node needs that */
  bool allocates;
};

struct graph_launch {
  CUgraph graph; /* the launch owns one reference, until it has run */
  CUdevice device;
};

static void run_graph(long threads, const void *args) {
  const struct graph_launch *launch = args;
  for (const struct work_item *node = launch->graph->nodes.first; node; node = node->next) {
    struct work work = work_of_item(node);
    engine_run(launch->device, &work);
  }
  graph_release(launch->graph);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags) {
  if (!graph) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  CUgraphExec created = malloc(sizeof *created);
  if (!created) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  graph_retain(graph);
  *created = (struct CUgraphExec_st){
      .graph = graph,
      .kernel = {.name = "graph", .run = run_graph, .args_size = sizeof(struct graph_launch)},
  };
  for (const struct work_item *node = graph->nodes.first; node; node = node->next) {
    if (node->kernel.background) {
      created->kernel.background = HOST_KERNEL_IS_LONG;
    }
    if (node->node_type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      created->allocates = true;
    }
  }

  *exec = created;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
  if (!exec) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  TRY(stream_resolve(&stream));
  if (stream->capture) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }

  if (exec->allocates) {
    TRY(graph_memory_reserve(exec->graph));
  }

  graph_retain(exec->graph);
  struct graph_launch launch = {.graph = exec->graph, .device = stream->context->device};
  struct work work = {.kernel = &exec->kernel, .args = &launch, .threads = 1, .engine = ENGINE_GRAPH};
  CUresult result = recording_submit(__func__, ACTIVITY_KERNEL, 0, stream, &work);
  if (result != CUDA_SUCCESS) {
    graph_release(launch.graph);
  }
  return result;
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  if (!exec) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  graph_release(exec->graph);
  free(exec);
  return CUDA_SUCCESS;
}

PER_THREAD_TWIN(cuGraphLaunch, (CUgraphExec exec, CUstream stream), (exec, stream))
