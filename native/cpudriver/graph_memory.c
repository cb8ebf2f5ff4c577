/* A graph's nodes, and the memory that they allocate. As on a GPU, that memory is taken when the
 * graph is launched, is shared among graphs, and stays until it is trimmed. */
#include "driver.h"

static uint64_t reserved[MAX_DEVICES];

static const struct memory_node *memory_of(const struct work *work) {
  return (const struct memory_node *)work->args;
}

static void do_nothing(long threads, const void *args) {
}

CUresult capture_memory_node(CUstream stream, CUgraphNodeType type, CUdeviceptr *pointer, uint64_t bytes) {
  static const struct host_kernel kernel = {"memory node", do_nothing, sizeof(struct memory_node), 0};
  CUgraph graph = stream->capture;
  struct memory_node node = {(void *)(uintptr_t)*pointer, bytes, stream->context->device};
  if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC && !(node.memory = malloc(bytes))) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  for (const struct work *work = graph->first; work && !node.bytes; work = work->next) {
    if (work->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC && memory_of(work)->memory == node.memory) {
      node = *memory_of(work);
    }
  }
  struct work **added = graph->last;
  CUresult result = node.bytes ? submit(stream, &kernel, 1, &node) : CUDA_ERROR_INVALID_VALUE;
  if (result == CUDA_SUCCESS) {
    (*added)->type = type;
    *pointer = (uintptr_t)node.memory;
  } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    free(node.memory);
  }
  return result;
}

CUresult back_graph(CUgraph graph) {
  CUresult result = CUDA_SUCCESS;
  uint64_t held = 0;
  pthread_mutex_lock(&driver_lock);
  for (const struct work *work = graph->first; work && result == CUDA_SUCCESS; work = work->next) {
    if (work->type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
      held -= memory_of(work)->bytes;
    }
    if (work->type != CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      continue;
    }
    CUdevice device = memory_of(work)->device;
    held += memory_of(work)->bytes;
    if (held > reserved[device] && (result = take_capacity(device, held - reserved[device])) == CUDA_SUCCESS) {
      reserved[device] = held;
    }
  }
  pthread_mutex_unlock(&driver_lock);
  return result;
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *value) {
  TRY(check_device(device));
  if (attribute != CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  pthread_mutex_lock(&driver_lock);
  *(uint64_t *)value = reserved[device];
  pthread_mutex_unlock(&driver_lock);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
  TRY(check_device(device));
  pthread_mutex_lock(&driver_lock);
  return_capacity(device, reserved[device]);
  reserved[device] = 0;
  pthread_mutex_unlock(&driver_lock);
  return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
  if (!graph) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  size_t found = 0;
  for (struct work *work = graph->first; work && (!nodes || found < *count); work = work->next, found++) {
    if (nodes) {
      nodes[found] = (CUgraphNode)work;
    }
  }
  *count = found;
  return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
  *type = ((const struct work *)node)->type;
  return CUDA_SUCCESS;
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS *params) {
  const struct work *work = (const struct work *)node;
  if (work->type != CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *params =
      (CUDA_MEM_ALLOC_NODE_PARAMS){.bytesize = memory_of(work)->bytes, .dptr = (uintptr_t)memory_of(work)->memory};
  params->poolProps.location = (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, memory_of(work)->device};
  return CUDA_SUCCESS;
}

CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr *pointer) {
  const struct work *work = (const struct work *)node;
  if (work->type != CU_GRAPH_NODE_TYPE_MEM_FREE) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *pointer = (uintptr_t)memory_of(work)->memory;
  return CUDA_SUCCESS;
}
