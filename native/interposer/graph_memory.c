/* Memory that graphs allocate. The driver takes it at launch, where we add nothing and so cannot
 * refuse. So a graph is promised its peak when it is instantiated, and a GPU is charged the sum of
 * the promises or what the driver has really reserved, whichever is more. */
#include <stdlib.h>
#include <string.h>

#include "../handlemap/handlemap.h"
#include "account.h"
#include "arithmetic.h"
#include "fork.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
  struct handle_map promises; /* by executable graph */
  int64_t promised, reserved, unbacked;
  bool used;
} devices[MAX_GPUS];

static void forget_graphs(void) {
  memset(devices, 0, sizeof devices);
  pthread_mutex_init(&lock, NULL);
}
AFTER_FORK(forget_graphs)

/* Needs the lock. */
static void settle(const struct gpu *gpu, int64_t reserved) {
  __typeof__(&devices[0]) device = &devices[gpu->device];
  int64_t unbacked = larger(device->promised - reserved, 0);
  int64_t changes[] = {[CHARGE_DEVICE] = reserved - device->reserved, [CHARGE_UNBACKED] = unbacked - device->unbacked};
  enum charge_kind first = changes[CHARGE_DEVICE] > 0 ? CHARGE_DEVICE : CHARGE_UNBACKED; /* never a moment under */
  account_adjust(gpu, first, changes[first]);
  account_adjust(gpu, !first, changes[!first]);
  device->reserved = reserved;
  device->unbacked = unbacked;
}

void refresh_graph_memory(const struct gpu *gpu, bool trim) {
  cuuint64_t reserved = 0;
  pthread_mutex_lock(&lock);
  if (devices[gpu->device].used) {
    if (trim) {
      REAL(cuDeviceGraphMemTrim, gpu->device);
    }
    REAL(cuDeviceGetGraphMemAttribute, gpu->device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &reserved);
    settle(gpu, (int64_t)reserved);
  }
  pthread_mutex_unlock(&lock);
}

/* The most that the graph holds at once on each device, taking its nodes in the order of their making. */
static CUresult find_peaks(CUgraph graph, uint64_t peaks[MAX_GPUS]) {
  size_t count = 0;
  if (REAL(cuGraphGetNodes, graph, NULL, &count) != CUDA_SUCCESS || !count) {
    return CUDA_SUCCESS;
  }
  CUgraphNode *nodes = calloc(count, sizeof *nodes);
  if (!nodes) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  CUresult result = REAL(cuGraphGetNodes, graph, nodes, &count);
  struct handle_map live = {NULL, 0, 0};
  uint64_t held[MAX_GPUS] = {0};
  for (size_t i = 0; result == CUDA_SUCCESS && i < count; i++) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_KERNEL;
    CUDA_MEM_ALLOC_NODE_PARAMS node;
    struct handle_entry freed;
    REAL(cuGraphNodeGetType, nodes[i], &type);
    if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC && REAL(cuGraphMemAllocNodeGetParams, nodes[i], &node) == CUDA_SUCCESS) {
      unsigned device = (unsigned)node.poolProps.location.id;
      if (node.poolProps.location.type != CU_MEM_LOCATION_TYPE_DEVICE || device >= MAX_GPUS) {
        continue;
      }
      handle_map_put(&live, (struct handle_entry){.key = node.dptr, .bytes = node.bytesize, .device = (int16_t)device});
      if ((held[device] += node.bytesize) > peaks[device]) {
        peaks[device] = held[device];
      }
    } else if (type == CU_GRAPH_NODE_TYPE_MEM_FREE &&
               REAL(cuGraphMemFreeNodeGetParams, nodes[i], &node.dptr) == CUDA_SUCCESS &&
               handle_map_take(&live, node.dptr, &freed)) {
      held[freed.device] -= freed.bytes;
    }
  }
  free(live.cells);
  free(nodes);
  return result;
}

static bool try_promise(const struct gpu *gpu, uint64_t bytes) {
  __typeof__(&devices[0]) device = &devices[gpu->device];
  pthread_mutex_lock(&lock);
  int64_t more = larger(device->promised + (int64_t)bytes - device->reserved, 0) - device->unbacked;
  bool fits = bytes <= gpu->limits.memory && account_try(gpu, CHARGE_UNBACKED, (uint64_t)more);
  if (fits) {
    device->promised += (int64_t)bytes;
    device->unbacked += more;
    device->used = true;
  }
  pthread_mutex_unlock(&lock);
  return fits;
}

/* On return, promises holds what was promised, whether or not all of it could be. */
static CUresult promise(CUgraph graph, uint64_t promises[MAX_GPUS]) {
  uint64_t peaks[MAX_GPUS] = {0};
  if (settings()->limits_memory) {
    TRY(find_peaks(graph, peaks));
  }
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    struct gpu *gpu = NULL;
    if (peaks[device]) {
      TRY(gpu_of(device, &gpu));
    }
    if (!is_capped(gpu)) {
      continue;
    }
    uint64_t bytes = round_up(peaks[device], 2 << 20);
    if (!try_promise(gpu, bytes)) {
      account_refresh(gpu, true);
      if (!try_promise(gpu, bytes)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
      }
    }
    promises[device] = bytes;
  }
  return CUDA_SUCCESS;
}

/* Needs the lock. */
static void withdraw(CUdevice device, uint64_t bytes) {
  devices[device].promised -= (int64_t)bytes;
  settle(known_gpu(device), devices[device].reserved);
}

static CUresult keep_promises(CUresult result, const CUgraphExec *exec, const uint64_t promises[MAX_GPUS]) {
  pthread_mutex_lock(&lock);
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    if (!promises[device]) {
      continue;
    }
    if (result != CUDA_SUCCESS) {
      withdraw(device, promises[device]);
    } else {
      handle_map_put(&devices[device].promises,
                     (struct handle_entry){.key = (uintptr_t)*exec, .bytes = promises[device]});
    }
  }
  pthread_mutex_unlock(&lock);
  return result;
}

#define INSTANTIATE(symbol, ...)              \
  uint64_t promises[MAX_GPUS] = {0};          \
  CUresult result = promise(graph, promises); \
  return keep_promises(result == CUDA_SUCCESS ? REAL(symbol, exec, graph, __VA_ARGS__) : result, exec, promises)

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags) {
  INSTANTIATE(cuGraphInstantiateWithFlags, flags);
}

CUresult cuGraphInstantiate(CUgraphExec *exec, CUgraph graph, CUgraphNode *failed, char *log, size_t size) {
  INSTANTIATE(cuGraphInstantiate, failed, log, size);
}

CUresult cuGraphInstantiate_v2(CUgraphExec *exec, CUgraph graph, CUgraphNode *failed, char *log, size_t size) {
  INSTANTIATE(cuGraphInstantiate_v2, failed, log, size);
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *params) {
  if (params) {
    params->result_out = CUDA_GRAPH_INSTANTIATE_ERROR; /* if we refuse; else the driver sets it */
  }
  INSTANTIATE(cuGraphInstantiateWithParams, params);
}

CUresult cuGraphInstantiateWithParams_ptsz(CUgraphExec *exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *params) {
  if (params) {
    params->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  }
  INSTANTIATE(cuGraphInstantiateWithParams_ptsz, params);
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    struct handle_entry promised;
    pthread_mutex_lock(&lock);
    bool had_promise = handle_map_find(&devices[device].promises, (uintptr_t)exec);
    pthread_mutex_unlock(&lock);
    if (!had_promise) {
      continue;
    }
    refresh_graph_memory(known_gpu(device), false); /* what its launches took stays reserved */
    pthread_mutex_lock(&lock);
    if (handle_map_take(&devices[device].promises, (uintptr_t)exec, &promised)) {
      withdraw(device, promised.bytes);
    }
    pthread_mutex_unlock(&lock);
  }
  return REAL(cuGraphExecDestroy, exec);
}
