#include "usage.h"

#include <stdlib.h>

#include "clock.h"

enum {
  ATTEMPTS = 5,
  PAGE = 2 << 20,
  MOST_PAGES = 8
};

struct listing {
  nvmlProcessInfo_t *processes; /* the caller frees them */
  unsigned count;
};

/* Clients of MPS have a list of their own. */
static bool list_processes(const struct gpu *gpu, struct listing *listing) {
  nvmlDevice_t device = nvml_device_of(gpu);
  *listing = (struct listing){NULL, 0};
  for (unsigned room = 64; device && room <= 4 * REGION_SLOTS; room *= 4) {
    free(listing->processes);
    if (!(listing->processes = calloc(2 * room, sizeof *listing->processes))) {
      return false;
    }
    unsigned direct = room, clients = room;
    nvmlReturn_t result = REAL_NVML(nvmlDeviceGetComputeRunningProcesses_v3, device, &direct, listing->processes);
    if (result == NVML_ERROR_INSUFFICIENT_SIZE) {
      continue;
    }
    if (result != NVML_SUCCESS) {
      return false;
    }
    if (REAL_NVML(nvmlDeviceGetMPSComputeRunningProcesses_v3, device, &clients, listing->processes + direct) !=
        NVML_SUCCESS) {
      clients = 0;
    }
    listing->count = direct + clients;
    return true;
  }
  return false;
}

/* False if entries under the PID disagree, as they do where NVML hides every PID behind one. */
static bool usage_in(const struct listing *listing, unsigned pid, uint64_t *bytes) {
  *bytes = 0;
  for (unsigned i = 0; i < listing->count; i++) {
    uint64_t used = listing->processes[i].usedGpuMemory;
    if (listing->processes[i].pid != pid) {
      continue;
    }
    if ((*bytes && *bytes != used) || used > INT64_MAX) {
      return false; /* all ones is "not available" */
    }
    *bytes = used;
  }
  return true;
}

bool driver_usage(const struct gpu *gpu, unsigned pid, uint64_t *bytes) {
  struct listing listing;
  bool known = list_processes(gpu, &listing) && usage_in(&listing, pid, bytes);
  free(listing.processes);
  return known;
}

static bool follows(const struct listing looks[3], unsigned pid, uint64_t bytes) {
  uint64_t before, during, after;
  return usage_in(&looks[0], pid, &before) && usage_in(&looks[1], pid, &during) && usage_in(&looks[2], pid, &after) &&
         before && during == before + bytes && after == before;
}

bool find_own_entry(const struct gpu *gpu, unsigned *pid) {
  bool found = false, listed = true;
  for (int attempt = 0; attempt < ATTEMPTS && listed && !found; attempt++) {
    uint64_t bytes = PAGE * (1 + (uint64_t)now_ns() / MICROSECONDS % MOST_PAGES); /* unlike a neighbour's probe */
    struct listing looks[3] = {{NULL, 0}};
    CUdeviceptr probe;
    listed = list_processes(gpu, &looks[0]) && looks[0].count && REAL(cuMemAlloc_v2, &probe, bytes) == CUDA_SUCCESS;
    if (listed) {
      list_processes(gpu, &looks[1]);
      REAL(cuMemFree_v2, probe);
      list_processes(gpu, &looks[2]);
    }
    bool ambiguous = false;
    for (unsigned i = 0; i < looks[1].count; i++) {
      if (!follows(looks, looks[1].processes[i].pid, bytes)) {
        continue;
      }
      ambiguous |= found && *pid != looks[1].processes[i].pid;
      *pid = looks[1].processes[i].pid;
      found = true;
    }
    found &= !ambiguous;
    for (int i = 0; i < 3; i++) {
      free(looks[i].processes);
    }
  }
  return found;
}
