#include "nvml_usage.h"

#include <stdlib.h>

#include "../core/clock.h"
#include "policy/sizes.h"

#define FIRST_LIST_CAPACITY 64
#define MAX_LIST_CAPACITY (4 * REGION_SLOTS)
#define MAX_PROBES 5
#define MAX_PROBE_PAGES 8

/* The processes on a GPU at one moment. */
struct process_list {
  nvmlProcessInfo_t *processes; /* owned; free it even after a failure */
  unsigned count;
};

/* Reads up to `capacity` ordinary processes, and as many MPS clients, which NVML lists separately. */
static nvmlReturn_t read_processes(nvmlDevice_t device, unsigned capacity, struct process_list *list) {
  free(list->processes);
  list->processes = calloc(2 * capacity, sizeof *list->processes);
  if (!list->processes) {
    return NVML_ERROR_UNKNOWN;
  }

  unsigned ordinary = capacity;
  nvmlReturn_t result = REAL_NVML(nvmlDeviceGetComputeRunningProcesses_v3, device, &ordinary, list->processes);
  if (result != NVML_SUCCESS) {
    return result;
  }

  unsigned clients = capacity;
  result = REAL_NVML(nvmlDeviceGetMPSComputeRunningProcesses_v3, device, &clients, list->processes + ordinary);
  list->count = result == NVML_SUCCESS ? ordinary + clients : ordinary;
  return NVML_SUCCESS;
}

/* Fills an empty list. It stays empty on failure. */
static bool list_processes(const struct gpu *gpu, struct process_list *list) {
  nvmlDevice_t device = gpu_nvml_handle(gpu);
  if (!device) {
    return false;
  }

  for (unsigned capacity = FIRST_LIST_CAPACITY; capacity <= MAX_LIST_CAPACITY; capacity *= 4) {
    nvmlReturn_t result = read_processes(device, capacity, list);
    if (result != NVML_ERROR_INSUFFICIENT_SIZE) {
      return result == NVML_SUCCESS;
    }
  }
  return false;
}

/* Finds a PID's usage. Returns false if it is not available, or if entries with that PID disagree, as they do where
 * NVML shows every process under one PID. */
static bool usage_in_list(const struct process_list *list, unsigned pid, uint64_t *bytes) {
  *bytes = 0;
  for (unsigned i = 0; i < list->count; i++) {
    if (list->processes[i].pid != pid) {
      continue;
    }

    uint64_t used = list->processes[i].usedGpuMemory;
    bool is_unavailable = used > INT64_MAX; /* NVML_VALUE_NOT_AVAILABLE is all ones */
    bool disagrees = *bytes != 0 && *bytes != used;
    if (is_unavailable || disagrees) {
      return false;
    }
    *bytes = used;
  }
  return true;
}

bool nvml_process_usage(const struct gpu *gpu, unsigned pid, uint64_t *bytes) {
  struct process_list list = {0};
  bool is_known = list_processes(gpu, &list) && usage_in_list(&list, pid, bytes);
  free(list.processes);
  return is_known;
}

/* NVML's lists before, during and after an allocation of ours. */
struct probe {
  uint64_t bytes;
  struct process_list before;
  struct process_list during;
  struct process_list after;
};

/* Makes and frees the allocation. Returns false if NVML lists nothing or the allocation fails. */
static bool run_probe(const struct gpu *gpu, struct probe *probe) {
  if (!list_processes(gpu, &probe->before) || probe->before.count == 0) {
    return false;
  }

  CUdeviceptr pointer;
  if (REAL(cuMemAlloc_v2, &pointer, probe->bytes) != CUDA_SUCCESS) {
    return false;
  }
  list_processes(gpu, &probe->during);

  REAL(cuMemFree_v2, pointer);
  list_processes(gpu, &probe->after);
  return true;
}

static bool follows_probe(const struct probe *probe, unsigned pid) {
  uint64_t before;
  uint64_t during;
  uint64_t after;
  bool is_known = usage_in_list(&probe->before, pid, &before) && usage_in_list(&probe->during, pid, &during) &&
                  usage_in_list(&probe->after, pid, &after);
  return is_known && before != 0 && during == before + probe->bytes && after == before;
}

/* Finds the PID that followed the probe. Returns false if none did, or more than one. */
static bool find_only_follower(const struct probe *probe, unsigned *pid) {
  bool found = false;
  for (unsigned i = 0; i < probe->during.count; i++) {
    unsigned candidate = probe->during.processes[i].pid;
    if (!follows_probe(probe, candidate)) {
      continue;
    }
    if (found && candidate != *pid) {
      return false;
    }
    *pid = candidate;
    found = true;
  }
  return found;
}

bool nvml_find_own_pid(const struct gpu *gpu, unsigned *pid) {
  for (int attempt = 0; attempt < MAX_PROBES; attempt++) {
    /* The size varies, so that it is unlikely to match a neighbour's probe. */
    uint64_t pages = 1 + (uint64_t)now_ns() / MICROSECONDS % MAX_PROBE_PAGES;
    struct probe probe = {.bytes = pages * SIZE_PAGE};

    bool ran = run_probe(gpu, &probe);
    bool found = ran && find_only_follower(&probe, pid);
    free(probe.before.processes);
    free(probe.during.processes);
    free(probe.after.processes);

    if (found || !ran) {
      return found;
    }
  }
  return false;
}
