/* Instantiating and destroying graphs. Instantiation is refused if the graph's peak memory does not fit. */
#include <stdlib.h>

#include "../../handlemap/handlemap.h"
#include "../swap/swap.h"
#include "cap.h"
#include "graphs.h"
#include "policy/sizes.h"

/* A graph's memory while its nodes are replayed in the order of their creation. The arrays are by device. */
struct replay {
  struct handle_map live; /* by address */
  uint64_t current_bytes[MAX_GPUS];
  uint64_t peak_bytes[MAX_GPUS];
};

/* What has been reserved for a graph that is being instantiated. */
struct reservation {
  uint64_t bytes[MAX_GPUS]; /* by device */
};

static void replay_allocation(struct replay *replay, CUgraphNode node) {
  CUDA_MEM_ALLOC_NODE_PARAMS params;
  if (REAL(cuGraphMemAllocNodeGetParams, node, &params) != CUDA_SUCCESS) {
    return;
  }
  CUdevice device = driver_device_at(params.poolProps.location);
  if (device < 0 || device >= MAX_GPUS) {
    return;
  }

  struct handle_entry allocation = {.key = params.dptr, .bytes = params.bytesize, .device = (int16_t)device};
  handle_map_put(&replay->live, allocation);

  replay->current_bytes[device] += params.bytesize;
  if (replay->current_bytes[device] > replay->peak_bytes[device]) {
    replay->peak_bytes[device] = replay->current_bytes[device];
  }
}

static void replay_free(struct replay *replay, CUgraphNode node) {
  CUdeviceptr pointer;
  if (REAL(cuGraphMemFreeNodeGetParams, node, &pointer) != CUDA_SUCCESS) {
    return;
  }

  struct handle_entry freed;
  if (handle_map_take(&replay->live, pointer, &freed)) {
    replay->current_bytes[freed.device] -= freed.bytes;
  }
}

static void replay_node(struct replay *replay, CUgraphNode node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_KERNEL;
  REAL(cuGraphNodeGetType, node, &type);
  if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    replay_allocation(replay, node);
  }
  if (type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    replay_free(replay, node);
  }
}

/* Fills replay->peak_bytes. A graph that the driver does not know has no peak, so that the driver gives its error. */
static CUresult replay_graph(struct replay *replay, CUgraph graph) {
  size_t count = 0;
  if (REAL(cuGraphGetNodes, graph, NULL, &count) != CUDA_SUCCESS || count == 0) {
    return CUDA_SUCCESS;
  }

  CUgraphNode *nodes = calloc(count, sizeof *nodes);
  if (!nodes) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  CUresult result = REAL(cuGraphGetNodes, graph, nodes, &count);
  for (size_t i = 0; result == CUDA_SUCCESS && i < count; i++) {
    replay_node(replay, nodes[i]);
  }

  handle_map_clear(&replay->live);
  free(nodes);
  return result;
}

static CUresult reserve_on_device(struct reservation *reservation, CUdevice device, uint64_t peak_bytes) {
  const struct gpu *gpu;
  RETURN_IF_ERROR(gpu_find(device, &gpu));
  if (!gpu_has_memory_limit(gpu)) {
    return CUDA_SUCCESS;
  }

  uint64_t bytes = round_up(peak_bytes, SIZE_PAGE);
  if (!graphs_try_reserve(gpu, bytes)) {
    cap_make_room(gpu);
    if (!graphs_try_reserve(gpu, bytes)) {
      cap_record_refusal(gpu, bytes);
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
  }

  reservation->bytes[device] = bytes;
  return CUDA_SUCCESS;
}

/* Assigns the reservation to *exec if `result` is CUDA_SUCCESS, and otherwise cancels it. Returns `result`. */
static CUresult end_instantiate(const struct reservation *reservation, CUresult result, const CUgraphExec *exec) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    uint64_t bytes = reservation->bytes[device];
    if (bytes == 0) {
      continue;
    }

    if (result == CUDA_SUCCESS) {
      graphs_assign(gpu_get(device), bytes, *exec);
    } else {
      graphs_cancel(gpu_get(device), bytes);
    }
  }
  return result;
}

/* Reserves the graph's peak on every device. On failure nothing stays reserved. */
static CUresult begin_instantiate(struct reservation *reservation, CUgraph graph) {
  *reservation = (struct reservation){0};
  if (!config_get()->has_memory_limit) {
    return CUDA_SUCCESS;
  }

  struct replay replay = {0};
  RETURN_IF_ERROR(replay_graph(&replay, graph));

  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    if (replay.peak_bytes[device] == 0) {
      continue;
    }
    CUresult result = reserve_on_device(reservation, device, replay.peak_bytes[device]);
    if (result != CUDA_SUCCESS) {
      return end_instantiate(reservation, result, NULL);
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *exec, CUgraph graph, CUgraphNode *failed, char *log, size_t size) {
  struct reservation reservation;
  RETURN_IF_ERROR(begin_instantiate(&reservation, graph));
  return end_instantiate(&reservation, WHILE_RESIDENT(REAL(cuGraphInstantiate, exec, graph, failed, log, size)), exec);
}

CUresult cuGraphInstantiate_v2(CUgraphExec *exec, CUgraph graph, CUgraphNode *failed, char *log, size_t size) {
  struct reservation reservation;
  RETURN_IF_ERROR(begin_instantiate(&reservation, graph));
  return end_instantiate(&reservation, WHILE_RESIDENT(REAL(cuGraphInstantiate_v2, exec, graph, failed, log, size)),
                         exec);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags) {
  struct reservation reservation;
  RETURN_IF_ERROR(begin_instantiate(&reservation, graph));
  return end_instantiate(&reservation, WHILE_RESIDENT(REAL(cuGraphInstantiateWithFlags, exec, graph, flags)), exec);
}

/* Sets the result that the caller sees if we refuse the graph. Otherwise the driver overwrites it. */
static void preset_failure(CUDA_GRAPH_INSTANTIATE_PARAMS *params) {
  if (params) {
    params->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  }
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *params) {
  struct reservation reservation;
  preset_failure(params);
  RETURN_IF_ERROR(begin_instantiate(&reservation, graph));
  return end_instantiate(&reservation, WHILE_RESIDENT(REAL(cuGraphInstantiateWithParams, exec, graph, params)), exec);
}

CUresult cuGraphInstantiateWithParams_ptsz(CUgraphExec *exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *params) {
  struct reservation reservation;
  preset_failure(params);
  RETURN_IF_ERROR(begin_instantiate(&reservation, graph));
  return end_instantiate(&reservation, WHILE_RESIDENT(REAL(cuGraphInstantiateWithParams_ptsz, exec, graph, params)),
                         exec);
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  graphs_release(exec);
  return REAL(cuGraphExecDestroy, exec);
}
