#include "hami.h"

#include <string.h>
#include <time.h>

#include "../compute/sampler.h"
#include "../compute/streams.h"
#include "../core/changes.h"
#include "../core/duration.h"
#include "../core/fork.h"
#include "../memory/account.h"
#include "cache_file.h"
#include "policy/monitor.h"

/* The monitor reads the file every 5 s. */
#define UPDATE_INTERVAL (500 * MILLISECONDS)

/* NVML gives a sample for each process, and has no way to ask for one. */
#define MAX_NVML_SAMPLES 256

/* The container's GPUs, by NVML's index. */
static char uuids[HAMI_DEVICES][HAMI_UUID_BYTES];
static unsigned device_count;

static int64_t updated_at;

static void forget_updates(void) {
  updated_at = 0;
}
AFTER_FORK(forget_updates)

/* Returns false if there is no such GPU. Without NVML, CUDA's own numbering must do. */
static bool read_uuid(unsigned index, char uuid[HAMI_UUID_BYTES]) {
  if (!gpu_nvml_is_available()) {
    return gpu_read_uuid((CUdevice)index, uuid);
  }

  nvmlDevice_t handle;
  return REAL_NVML(nvmlDeviceGetHandleByIndex_v2, index, &handle) == NVML_SUCCESS &&
         REAL_NVML(nvmlDeviceGetUUID, handle, uuid, HAMI_UUID_BYTES) == NVML_SUCCESS;
}

static void list_devices(void) {
  while (device_count < HAMI_DEVICES && read_uuid(device_count, uuids[device_count])) {
    device_count++;
  }
}

/* Returns HAMI_DEVICES for a GPU that is not in the list. */
static unsigned index_of(const char *uuid) {
  unsigned index = 0;
  while (index < HAMI_DEVICES && strcmp(uuids[index], uuid) != 0) {
    index++;
  }
  return index;
}

/* ---- This process's figures ---- */

/* What NVML shows beyond the allocations corrects the estimate of the context, and the rest of it is modules. */
static struct hami_memory memory_of(const struct status_gpu *gpu, CUdevice device) {
  int64_t total = (int64_t)gpu->used_bytes;
  int64_t overhead = accounts[device].overhead_bytes;
  int64_t context = clamp_i64(accounts[device].context_bytes + min_i64(overhead, 0), 0, total);
  int64_t modules = clamp_i64(overhead, 0, total - context);

  return (struct hami_memory){
      .context_bytes = (uint64_t)context,
      .module_bytes = (uint64_t)modules,
      .buffer_bytes = (uint64_t)(total - context - modules),
      .total_bytes = (uint64_t)total,
  };
}

/* Returns 0 if NVML has no sample of this process from the last second. */
static unsigned percent_in_nvml(const struct status_gpu *gpu) {
  nvmlDevice_t handle = gpu->nvml_pid ? gpu_nvml_handle_of_uuid(gpu->uuid) : NULL;
  nvmlProcessUtilizationSample_t samples[MAX_NVML_SAMPLES];
  unsigned count = MAX_NVML_SAMPLES;
  unsigned long long since_us = (unsigned long long)(time(NULL) - 1) * 1000000;
  if (!handle || REAL_NVML(nvmlDeviceGetProcessUtilization, handle, samples, &count, since_us) != NVML_SUCCESS) {
    return 0;
  }

  for (unsigned i = 0; i < count; i++) {
    if (samples[i].pid == gpu->nvml_pid) {
      return samples[i].smUtil;
    }
  }
  return 0;
}

/* Launches are timed only while scheduling is on. Otherwise the figure is NVML's, as HAMi-core's always is. */
static uint64_t percent_of(const struct status_gpu *gpu, uint32_t process_flags) {
  if (!(process_flags & STATUS_IS_SCHEDULED)) {
    return percent_in_nvml(gpu);
  }
  return gpu->recent_ns ? (100 * gpu->recent_compute_ns + gpu->recent_ns / 2) / gpu->recent_ns : 0;
}

/* This sees launches that are too few to make one percent. */
static bool has_wanted_turn_since(CUdevice device, int64_t since) {
  lock_acquire(&streams_lock);
  const struct tenant *tenant = tenant_of(device);
  bool has_wanted = tenant && tenant->contender.row.active_at > since;
  lock_release(&streams_lock);
  return has_wanted;
}

/* Fills in a slot that is all zeroes. Returns true if the process has used a GPU since the last update. */
static bool describe_process(const struct status_file *status, struct hami_slot *slot) {
  slot->pid = status->process.pid;
  slot->signature = hami_signature(slot->pid);
  slot->status = HAMI_STATUS_RUNNING;

  bool is_active = false;
  for (uint32_t entry = 0; entry < status->process.gpu_count; entry++) {
    const struct status_gpu *gpu = &status->gpus[entry];
    unsigned index = index_of(gpu->uuid);
    if (index == HAMI_DEVICES) {
      continue;
    }

    CUdevice device = figures_device(entry);
    slot->host_pid = (int32_t)gpu->nvml_pid;
    slot->memory[index] = memory_of(gpu, device);
    slot->utilisation[index].compute_percent = percent_of(gpu, status->process.flags);
    is_active |= slot->utilisation[index].compute_percent != 0 || has_wanted_turn_since(device, updated_at);
  }
  return is_active;
}

/* ---- The container's ---- */

/* Every process writes the same values, which `gorun gpu limit` may have changed. */
static void write_settings(void) {
  struct hami_limits limits;
  for (unsigned index = 0; index < HAMI_DEVICES; index++) {
    struct limits in_force = changes_apply(config_limits_of(index));
    limits.memory_bytes[index] = in_force.memory_bytes;
    limits.compute_percent[index] = in_force.compute_percent ? (uint64_t)in_force.compute_percent : 100;
  }

  CACHE_FILE_WRITE(limits, limits);
  CACHE_FILE_WRITE(trailer.priority, changes_priority());
  cache_file_write(offsetof(struct hami_file, header.uuids), uuids, sizeof uuids);
  CACHE_FILE_WRITE(header.device_count, device_count);
}

/* This also overwrites the -1 by which the monitor stops a lower priority for seconds. Turns do that job here. */
static void note_launches(const struct hami_trailer *trailer, int64_t unix_seconds) {
  CACHE_FILE_WRITE(trailer.last_kernel_time, unix_seconds);
  if (trailer->recent_kernel != HAMI_KERNEL_JUST_NOW) {
    CACHE_FILE_WRITE(trailer.raised_at, unix_seconds);
    CACHE_FILE_WRITE(trailer.recent_kernel, HAMI_KERNEL_JUST_NOW);
  }
}

/* Returns true if the monitor lets the container exceed its compute limit. */
static bool exchange_with_monitor(const struct hami_slot *slot, bool is_active) {
  struct hami_trailer trailer;
  if (!cache_file_begin(&trailer)) {
    return false;
  }

  int64_t unix_seconds = time(NULL);
  write_settings();
  cache_file_write_slot(slot, &trailer);
  cache_file_reap(&trailer);
  if (is_active) {
    note_launches(&trailer, unix_seconds);
  }

  cache_file_end();
  return monitor_lifts_ceiling(&trailer, unix_seconds);
}

void hami_update(const struct status_file *status, int64_t now) {
  if (!config_is_in_hami_pod() || now - updated_at < UPDATE_INTERVAL) {
    return;
  }
  if (device_count == 0) {
    list_devices();
  }

  struct hami_slot slot = {0};
  bool is_active = describe_process(status, &slot);
  bool is_lifted = exchange_with_monitor(&slot, is_active) && !config_get()->forces_compute_limit;
  updated_at = now;

  if (changes_lift_ceiling(is_lifted)) {
    sampler_apply_changes();
  }
}

void hami_leave(void) {
  if (updated_at != 0) {
    exchange_with_monitor(&(struct hami_slot){0}, false);
  }
}
