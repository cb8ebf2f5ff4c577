#include "graphs.h"

#include <string.h>

#include "../../handlemap/handlemap.h"
#include "../core/fork.h"
#include "../core/lock.h"
#include "policy/sizes.h"

/* The graph memory of one GPU. */
struct graph_memory {
  struct handle_map reservations; /* by executable graph */
  int64_t peak_bytes;             /* the sum of the reservations, assigned or not */
  int64_t allocated_bytes;        /* what the driver has allocated; counted as MEMORY_DEVICE */
  int64_t unbacked_bytes;         /* the rest of peak_bytes; counted as MEMORY_UNBACKED */
  atomic_bool was_ever_used;
};

static struct lock graphs_lock = LOCK_INITIALIZER(LOCK_GRAPHS);
static struct graph_memory graph_memory[MAX_GPUS];

static void forget_graphs(void) {
  memset(graph_memory, 0, sizeof graph_memory);
  lock_reset(&graphs_lock);
}
AFTER_FORK(forget_graphs)

/* Updates the account after a change of the peaks, or of what the driver has allocated. */
static void recount_locked(const struct gpu *gpu, int64_t allocated_bytes) {
  struct graph_memory *memory = &graph_memory[gpu->device];
  int64_t unbacked_bytes = size_of_unbacked_graphs(memory->peak_bytes, allocated_bytes);
  int64_t allocated_change = allocated_bytes - memory->allocated_bytes;
  int64_t unbacked_change = unbacked_bytes - memory->unbacked_bytes;

  /* The increase goes first, so that other processes never see too low a total. */
  if (allocated_change > 0) {
    account_adjust(gpu, MEMORY_DEVICE, allocated_change);
    account_adjust(gpu, MEMORY_UNBACKED, unbacked_change);
  } else {
    account_adjust(gpu, MEMORY_UNBACKED, unbacked_change);
    account_adjust(gpu, MEMORY_DEVICE, allocated_change);
  }

  memory->allocated_bytes = allocated_bytes;
  memory->unbacked_bytes = unbacked_bytes;
}

static int64_t read_allocated_bytes(CUdevice device) {
  cuuint64_t bytes = 0;
  REAL(cuDeviceGetGraphMemAttribute, device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes);
  return (int64_t)bytes;
}

void graphs_refresh(const struct gpu *gpu, bool trim) {
  if (!graph_memory[gpu->device].was_ever_used) {
    return;
  }

  /* Not under the lock, since it may wait for the GPU. */
  if (trim) {
    REAL(cuDeviceGraphMemTrim, gpu->device);
  }

  lock_acquire(&graphs_lock);
  recount_locked(gpu, read_allocated_bytes(gpu->device));
  lock_release(&graphs_lock);
}

bool graphs_try_reserve(const struct gpu *gpu, uint64_t bytes) {
  if (bytes > gpu->limits.memory_bytes) {
    return false;
  }

  struct graph_memory *memory = &graph_memory[gpu->device];
  lock_acquire(&graphs_lock);
  int64_t peak_bytes = memory->peak_bytes + (int64_t)bytes;
  int64_t unbacked_bytes = size_of_unbacked_graphs(peak_bytes, memory->allocated_bytes);

  bool fits = account_try_add(gpu, MEMORY_UNBACKED, (uint64_t)(unbacked_bytes - memory->unbacked_bytes));
  if (fits) {
    memory->peak_bytes = peak_bytes;
    memory->unbacked_bytes = unbacked_bytes;
    memory->was_ever_used = true;
  }
  lock_release(&graphs_lock);
  return fits;
}

void graphs_cancel(const struct gpu *gpu, uint64_t bytes) {
  struct graph_memory *memory = &graph_memory[gpu->device];
  lock_acquire(&graphs_lock);
  memory->peak_bytes -= (int64_t)bytes;
  recount_locked(gpu, memory->allocated_bytes);
  lock_release(&graphs_lock);
}

void graphs_assign(const struct gpu *gpu, uint64_t bytes, CUgraphExec exec) {
  struct handle_entry reservation = {.key = (uintptr_t)exec, .bytes = bytes};
  lock_acquire(&graphs_lock);
  handle_map_put(&graph_memory[gpu->device].reservations, reservation);
  lock_release(&graphs_lock);
}

void graphs_release(CUgraphExec exec) {
  lock_acquire(&graphs_lock);
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    struct graph_memory *memory = &graph_memory[device];
    struct handle_entry reservation;
    if (!handle_map_take(&memory->reservations, (uintptr_t)exec, &reservation)) {
      continue;
    }

    /* What the graph's launches allocated stays with the driver, and so stays counted. */
    memory->peak_bytes -= (int64_t)reservation.bytes;
    recount_locked(gpu_get(device), read_allocated_bytes(device));
  }
  lock_release(&graphs_lock);
}
