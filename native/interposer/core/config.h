/* The library's configuration, from HAMi's environment variables and gorun's own. It is read once, when the process
 * first looks up a CUDA or NVML function. docs/interposers.md lists the variables. */
#ifndef GORUN_CONFIG_H
#define GORUN_CONFIG_H

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define CONFIG_CACHE_VARIABLE "CUDA_DEVICE_MEMORY_SHARED_CACHE"
#define CONFIG_NODE_VARIABLE "GORUN_GPU_CLOCK_DIR"

/* Devices 0 to 15 can have variables of their own, such as CUDA_DEVICE_MEMORY_LIMIT_3. */
#define CONFIG_NUMBERED_DEVICES 16

/* A job's limits on one GPU. 0 means unlimited. Those of a struct gpu may change at any moment (changes.h). */
struct limits {
  _Atomic uint64_t memory_bytes;
  _Atomic int compute_percent; /* below 100 */
};

struct config {
  struct limits default_limits;
  struct limits device_limits[CONFIG_NUMBERED_DEVICES]; /* by NVML index */
  bool has_device_limits;                               /* a numbered variable is set */
  bool has_memory_limit;                                /* on any device */
  bool has_compute_limit;                               /* on any device */
  bool is_malformed;                                    /* a variable was invalid, which has been logged */
  bool has_default_cache;                               /* it names no cache file of its own */
  char region_path[PATH_MAX];                           /* the file that the job's processes share */
  char hami_cache_path[PATH_MAX]; /* the file that HAMi's monitor reads (pod.h); empty if there is none */

  /* Scheduling. */
  bool scheduler_is_disabled; /* GPU_CORE_UTILIZATION_POLICY=disable: no share, priority or turns */
  bool forces_compute_limit;  /* GPU_CORE_UTILIZATION_POLICY=force: HAMi's monitor cannot lift it */
  bool has_priority;          /* one was asked for */
  int priority;               /* 0 is high, 1 normal and 2 low */
  bool bursts;                /* a compute limit is a guarantee, and not a ceiling */
  char node_dir[PATH_MAX];    /* where the node's jobs meet; empty for the default */
  char job_name[PATH_MAX];    /* empty for the program's name */

  /* Swap. */
  bool swaps;
  _Atomic uint64_t swap_limit_bytes; /* on the job's host memory; 0 for the default */
  int swap_timeout_seconds;
};

/* A copy of the configuration's `swaps`, for the path of a launch. It is set by the time that cuInit returns. */
extern __attribute__((visibility("hidden"))) atomic_bool config_swaps;

static inline bool swap_is_on(void) {
  return atomic_load_explicit(&config_swaps, memory_order_relaxed);
}

/* Returns the configuration, which never changes. */
const struct config *config_get(void);

/* Returns the limits of the GPU with this NVML index. */
struct limits config_limits_of(unsigned nvml_index);

static inline bool config_has_any_limit(void) {
  const struct config *config = config_get();
  return config->has_memory_limit || config->has_compute_limit;
}

static inline bool config_is_in_hami_pod(void) {
  return config_get()->hami_cache_path[0] != '\0';
}

/* Reports whether this job has asked for anything that turns scheduling on. */
static inline bool config_wants_scheduling(void) {
  const struct config *config = config_get();
  return config->has_compute_limit || config->has_priority || config->bursts;
}

#endif
