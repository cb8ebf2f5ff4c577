#include "outsiders.h"

#include "../core/background.h"
#include "../core/clock.h"
#include "../core/log.h"
#include "streams.h"

#define CHECK_INTERVAL (2 * SECONDS)
/* A process joins the table with its first launch, so one that has only just started is not yet an outsider. */
#define CHECKS_BEFORE_WARNING 3

/* PIDs cannot be compared, since each container numbers its own. */
static int count_on_gpu(const char *uuid) {
  nvmlDevice_t device = gpu_nvml_handle_of_uuid(uuid);
  if (!device) {
    return 0;
  }

  /* With no room for the list, these calls only count it. */
  unsigned processes = 0;
  unsigned mps_clients = 0;
  REAL_NVML(nvmlDeviceGetComputeRunningProcesses_v3, device, &processes, NULL);
  REAL_NVML(nvmlDeviceGetMPSComputeRunningProcesses_v3, device, &mps_clients, NULL);

  int mps_servers = mps_clients != 0;
  return (int)processes - mps_servers;
}

/* Returns a number below 1 if there are none, or nobody can say. */
static int count_outsiders(CUdevice device) {
  lock_acquire(&streams_lock);
  const struct tenant *tenant = tenant_of(device);
  bool has_table = tenant && tenant->table.is_open;
  int insiders = has_table ? neighbours_count_processes(tenant_view(tenant), now_ns()) : 0;
  lock_release(&streams_lock);

  return has_table ? count_on_gpu(tenant->uuid) - insiders : 0;
}

static int64_t check(void) {
  static int checks_with_outsiders[MAX_GPUS];

  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    int *checks = &checks_with_outsiders[device];
    if (*checks == CHECKS_BEFORE_WARNING) {
      continue;
    }

    int outsiders = count_outsiders(device);
    *checks = outsiders > 0 ? *checks + 1 : 0;
    if (*checks == CHECKS_BEFORE_WARNING) {
      log_message(LOG_WARNING,
                  "device %d has %d other process(es) that take no turns, so this job's priority and share do not "
                  "hold against them; run them under `optimized`, with the same " CONFIG_NODE_VARIABLE,
                  device, outsiders);
    }
  }
  return CHECK_INTERVAL;
}

/* NVML can take longer than a lease, so the sampler must not call it. */
static struct background_thread watcher = {.name = "gorun-outsiders", .tick = check};

void outsiders_watch(const struct tenant *tenant) {
  if (tenant->shares_device && config_wants_scheduling()) {
    background_start(&watcher);
  }
}
