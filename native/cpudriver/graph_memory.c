#include "graph_memory.h"

#include "capacity.h"
#include "device.h"
#include "graph.h"
#include "lock.h"
#include "machine.h"
#include "stream.h"

static uint64_t reserved_bytes[MACHINE_MAX_DEVICES]; /* by ordinal, under the driver lock */

/* A memory node does nothing when it runs: its host memory exists from the capture on. */
static void run_memory_node(long threads, const void *args) {
}

static CUresult add_memory_node(CUstream stream, CUgraphNodeType type, const struct memory_node *node) {
  static const struct host_kernel kernel = {.name = "memory node", .run = run_memory_node, .args_size = sizeof *node};

  CUgraph graph = stream->capture;
  TRY(stream_submit(stream, &(struct work){.kernel = &kernel, .args = node, .threads = 1, .engine = ENGINE_NONE}));
  graph->nodes.last->node_type = type;
  return CUDA_SUCCESS;
}

CUresult graph_memory_capture_allocation(CUstream stream, CUdeviceptr *pointer, uint64_t bytes) {
  struct memory_node node = {.memory = malloc(bytes), .bytes = bytes, .device = stream->context->device};
  if (!node.memory) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  CUresult result = add_memory_node(stream, CU_GRAPH_NODE_TYPE_MEM_ALLOC, &node);
  if (result != CUDA_SUCCESS) {
    free(node.memory);
    return result;
  }

  *pointer = device_pointer(node.memory);
  return CUDA_SUCCESS;
}

CUresult graph_memory_capture_free(CUstream stream, CUdeviceptr pointer) {
  CUgraph graph = stream->capture;
  for (const struct work_item *node = graph->nodes.first; node; node = node->next) {
    bool allocates = node->node_type == CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    if (allocates && graph_memory_node(node)->memory == host_pointer(pointer)) {
      return add_memory_node(stream, CU_GRAPH_NODE_TYPE_MEM_FREE, graph_memory_node(node));
    }
  }
  return CUDA_ERROR_INVALID_VALUE;
}

/* Needs the driver lock. */
static CUresult reserve_at_least(CUdevice device, uint64_t bytes) {
  if (bytes <= reserved_bytes[device]) {
    return CUDA_SUCCESS;
  }

  TRY(capacity_take(device, bytes - reserved_bytes[device]));
  reserved_bytes[device] = bytes;
  return CUDA_SUCCESS;
}

static CUresult reserve_locked(CUgraph graph) {
  uint64_t allocated_bytes = 0;
  for (const struct work_item *node = graph->nodes.first; node; node = node->next) {
    if (node->node_type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
      allocated_bytes -= graph_memory_node(node)->bytes;
    }
    if (node->node_type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      allocated_bytes += graph_memory_node(node)->bytes;
      TRY(reserve_at_least(graph_memory_node(node)->device, allocated_bytes));
    }
  }
  return CUDA_SUCCESS;
}

CUresult graph_memory_reserve(CUgraph graph) {
  driver_lock();
  CUresult result = reserve_locked(graph);
  driver_unlock();
  return result;
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *value) {
  TRY(device_check(device));
  if (attribute != CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }

  driver_lock();
  *(uint64_t *)value = reserved_bytes[device];
  driver_unlock();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
  TRY(device_check(device));

  driver_lock();
  capacity_return(device, reserved_bytes[device]);
  reserved_bytes[device] = 0;
  driver_unlock();
  return CUDA_SUCCESS;
}
