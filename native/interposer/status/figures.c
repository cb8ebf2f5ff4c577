#include "figures.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../compute/streams.h"
#include "../core/changes.h"
#include "../core/duration.h"
#include "../core/identity.h"
#include "../core/swapped.h"
#include "../memory/cap.h"

#define NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

/* The history reaches back a second or a little more. */
#define HISTORY_INTERVAL (200 * MILLISECONDS)
#define HISTORY_LENGTH 6

/* A GPU's totals at one moment. */
struct totals {
  int64_t at;
  uint64_t compute_ns;
  uint64_t throttled_ns;
};

/* What is kept about each entry of status_file.gpus. */
struct entry {
  CUdevice device;
  struct totals history[HISTORY_LENGTH]; /* the oldest first, and HISTORY_INTERVAL apart */
};

static struct entry entries[MAX_GPUS];
static bool is_listed[MAX_GPUS]; /* by device */

/* Copies as much as fits into a field that is all zeroes. */
static void copy_text(char *field, size_t field_bytes, const char *text) {
  if (text) {
    memcpy(field, text, strnlen(text, field_bytes));
  }
}

static void read_namespace(struct status_process *process) {
  const char *name = getenv("POD_NAMESPACE");
  if (name) {
    copy_text(process->pod_namespace, sizeof process->pod_namespace, name);
    return;
  }

  int fd = open(NAMESPACE_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd >= 0) {
    (void)!read(fd, process->pod_namespace, sizeof process->pod_namespace);
    close(fd);
  }
}

/* Kubernetes names a pod's host after it. POD_NAME, the downward API's usual variable, is for one where it does not. */
static void describe_pod(struct status_process *process) {
  const char *name = getenv("POD_NAME");
  if (name) {
    copy_text(process->pod, sizeof process->pod, name);
  } else if (getenv("KUBERNETES_SERVICE_HOST")) {
    gethostname(process->pod, sizeof process->pod);
  } else {
    return;
  }
  read_namespace(process);
}

void figures_begin(struct status_file *status, int64_t now) {
  memset(is_listed, 0, sizeof is_listed);

  struct status_process *process = &status->process;
  *process = (struct status_process){
      .magic = STATUS_MAGIC,
      .job = identity_of_job(),
      .started_at = now,
      .pid = getpid(),
      .uid = geteuid(),
  };
  copy_text(process->name, sizeof process->name, identity_name());
  describe_pod(process);
}

static uint32_t current_flags(void) {
  const struct config *config = config_get();
  uint32_t flags = 0;

  if (changes_allow_burst()) {
    flags |= STATUS_BURSTS;
  }
  if (config->has_default_cache) {
    flags |= STATUS_DEFAULT_CACHE;
  }
  if (config->scheduler_is_disabled) {
    flags |= STATUS_IS_DISABLED;
  } else if (tenant_is_scheduled) {
    flags |= STATUS_IS_SCHEDULED;
  }
  return flags;
}

/* A context that is not the primary one shows once it has been counted against a memory limit, or has launched. */
static bool is_in_use(CUdevice device) {
  lock_acquire(&streams_lock);
  bool has_launched = tenant_of(device) != NULL;
  lock_release(&streams_lock);

  return has_launched || accounts[device].context_bytes != 0 || driver_primary_context_is_active(device);
}

static void list_gpu(struct status_file *status, CUdevice device, int64_t now) {
  struct status_gpu gpu = {0};
  if (!gpu_read_uuid(device, gpu.uuid)) {
    return;
  }

  size_t total_bytes = 0;
  REAL(cuDeviceTotalMem_v2, &total_bytes, device);
  REAL(cuDeviceGetName, gpu.model, sizeof gpu.model, device);
  gpu.total_bytes = total_bytes;

  uint32_t index = status->process.gpu_count++;
  status->gpus[index] = gpu;
  entries[index].device = device;
  for (int age = 0; age < HISTORY_LENGTH; age++) {
    entries[index].history[age] = (struct totals){.at = now - HISTORY_INTERVAL};
  }
  is_listed[device] = true;
}

static void update_limits_and_memory(struct status_gpu *status, CUdevice device) {
  const struct gpu *gpu;
  gpu_find(device, &gpu);

  status->compute_percent = gpu ? (uint32_t)gpu->limits.compute_percent : 0;
  status->swapped_bytes = (uint64_t)swapped_bytes[device];
  status->fixed_bytes = (uint64_t)fixed_bytes[device];
  if (!gpu_has_memory_limit(gpu)) {
    return;
  }

  status->limit_bytes = gpu->limits.memory_bytes;
  status->used_bytes = job_own_memory(device);
  status->refusals = cap_refusals[device];
  status->nvml_pid = accounts[device].has_nvml_pid ? accounts[device].nvml_pid : 0;
}

static struct totals read_totals(CUdevice device, int64_t now) {
  struct totals totals = {.at = now};

  lock_acquire(&streams_lock);
  const struct tenant *tenant = tenant_of(device);
  if (tenant) {
    totals.compute_ns = tenant->contender.row.used_ns;
    totals.throttled_ns = tenant->contender.row.throttled_ns;
  }
  lock_release(&streams_lock);
  return totals;
}

static void update_compute(struct status_gpu *status, struct entry *entry, int64_t now) {
  struct totals totals = read_totals(entry->device, now);
  struct totals oldest = entry->history[0];

  status->compute_ns = totals.compute_ns;
  status->throttled_ns = totals.throttled_ns;
  status->recent_compute_ns = totals.compute_ns - oldest.compute_ns;
  status->recent_throttled_ns = totals.throttled_ns - oldest.throttled_ns;
  status->recent_ns = (uint64_t)(now - oldest.at);

  struct totals *newest = &entry->history[HISTORY_LENGTH - 1];
  if (now - newest->at >= HISTORY_INTERVAL) {
    memmove(&entry->history[0], &entry->history[1], sizeof entry->history - sizeof *newest);
    *newest = totals;
  }
}

CUdevice figures_device(uint32_t index) {
  return entries[index].device;
}

void figures_update(struct status_file *status, int64_t now) {
  int devices = 0;
  REAL(cuDeviceGetCount, &devices);
  for (CUdevice device = 0; device < devices && device < MAX_GPUS; device++) {
    if (!is_listed[device] && is_in_use(device)) {
      list_gpu(status, device, now);
    }
  }

  for (uint32_t index = 0; index < status->process.gpu_count; index++) {
    update_limits_and_memory(&status->gpus[index], entries[index].device);
    update_compute(&status->gpus[index], &entries[index], now);
  }

  status->process.updated_at = now;
  status->process.priority = (uint32_t)changes_priority();
  status->process.flags = current_flags();
}
