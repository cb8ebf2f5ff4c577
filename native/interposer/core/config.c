#include "config.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "log.h"
#include "parse.h"
#include "pod.h"
#include "settings.h"

#define MEMORY_VARIABLE "CUDA_DEVICE_MEMORY_LIMIT"
#define COMPUTE_VARIABLE "CUDA_DEVICE_SM_LIMIT"
#define POLICY_VARIABLE "GPU_CORE_UTILIZATION_POLICY"
#define PRIORITY_VARIABLE "CUDA_TASK_PRIORITY"
#define BURST_VARIABLE "GORUN_GPU_BURST"
#define SWAP_VARIABLE "GORUN_GPU_SWAP"
#define OVERSUBSCRIBE_VARIABLE "CUDA_OVERSUBSCRIBE"
#define SWAP_LIMIT_VARIABLE "GORUN_GPU_SWAP_LIMIT"
#define SWAP_TIMEOUT_VARIABLE "GORUN_GPU_SWAP_TIMEOUT"
#define DEFAULT_SWAP_TIMEOUT_SECONDS 60
#define NAME_VARIABLE "GORUN_JOB_NAME"
#define DEFAULT_CACHE_PATH "/tmp/cudevshr.cache"
#define MAX_NAME 64

atomic_bool config_swaps;

static struct config config;
static atomic_bool is_loaded;

/* A process's own limit for all GPUs wins over its job's limit for one. */
static bool has_own_unnumbered_form(const char *name) {
  static const char *const limits[] = {MEMORY_VARIABLE, COMPUTE_VARIABLE};
  for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
    if (strncmp(name, limits[i], strlen(limits[i])) == 0) {
      return settings_own(limits[i]) != NULL;
    }
  }
  return false;
}

/* Returns this process's value of the variable, or else its job's, or null. */
static const char *lookup(const char *name) {
  const char *own = settings_own(name);
  return own || has_own_unnumbered_form(name) ? own : settings_of_job(name);
}

/* Like lookup, and notes the value for the processes that will inherit it. Call it once for each variable. */
static const char *variable(const char *name) {
  const char *text = lookup(name);
  if (text) {
    settings_note(name, text);
  }
  return text;
}

static void reject(const char *name, const char *expected) {
  bool is_inherited = !settings_own(name);
  log_message(LOG_ERROR, "%s=\"%.100s\"%s%s is not %s; CUDA will not start until it is corrected or unset", name,
              lookup(name), is_inherited ? " in " : "", is_inherited ? settings_path() : "", expected);
  config.is_malformed = true;
}

/* Overwrites *limit_bytes with the variable's value, unless that is 0, which HAMi too takes as unset. */
static void read_memory_limit(const char *name, _Atomic uint64_t *limit_bytes) {
  const char *text = variable(name);
  if (!text) {
    return;
  }

  uint64_t bytes;
  if (!parse_bytes(text, &bytes)) {
    reject(name, "a size such as 4096m or 1.5g");
    return;
  }
  if (bytes != 0) {
    *limit_bytes = bytes;
  }
}

/* Overwrites *limit_percent with the variable's value, unless that is 0. A value of 100 removes the limit. */
static void read_compute_limit(const char *name, _Atomic int *limit_percent) {
  const char *text = variable(name);
  if (!text) {
    return;
  }

  int percent;
  if (!parse_percent(text, &percent)) {
    reject(name, "a whole percentage such as 25");
    return;
  }
  if (percent != 0) {
    *limit_percent = percent < 100 ? percent : 0;
  }
}

static bool read_compute_is_disabled(void) {
  const char *text = variable(POLICY_VARIABLE);
  config.forces_compute_limit = text && parse_is_word(text, "force");
  if (!text || config.forces_compute_limit || parse_is_word(text, "default")) {
    return false;
  }
  if (parse_is_word(text, "disable")) {
    return true;
  }

  reject(POLICY_VARIABLE, "force, disable or default");
  return false;
}

/* Applies the two limit variables that end in suffix to *limits. Returns true if either is set. */
static bool read_limits(const char *suffix, bool compute_is_disabled, struct limits *limits) {
  char memory_name[MAX_NAME];
  snprintf(memory_name, sizeof memory_name, MEMORY_VARIABLE "%s", suffix);
  read_memory_limit(memory_name, &limits->memory_bytes);

  char compute_name[MAX_NAME];
  snprintf(compute_name, sizeof compute_name, COMPUTE_VARIABLE "%s", suffix);
  read_compute_limit(compute_name, &limits->compute_percent);
  if (compute_is_disabled) {
    limits->compute_percent = 0;
  }

  config.has_memory_limit |= limits->memory_bytes != 0;
  config.has_compute_limit |= limits->compute_percent != 0;
  return lookup(memory_name) || lookup(compute_name);
}

static void read_all_limits(void) {
  bool compute_is_disabled = read_compute_is_disabled();
  config.scheduler_is_disabled = compute_is_disabled;
  read_limits("", compute_is_disabled, &config.default_limits);

  for (int index = 0; index < CONFIG_NUMBERED_DEVICES; index++) {
    char suffix[16];
    snprintf(suffix, sizeof suffix, "_%d", index);
    config.device_limits[index] = config.default_limits;
    config.has_device_limits |= read_limits(suffix, compute_is_disabled, &config.device_limits[index]);
  }
}

/* Copies the variable's value, if it has one. */
static void read_text(char text[PATH_MAX], const char *name) {
  const char *value = variable(name);
  if (value && snprintf(text, PATH_MAX, "%s", value) >= PATH_MAX) {
    reject(name, "short enough");
  }
}

/* Gives the cache path as an absolute one, since it is opened again when the program may have changed its directory.
 * Returns false if it is too long. */
static bool find_cache(char path[PATH_MAX]) {
  const char *cache = settings_own(CONFIG_CACHE_VARIABLE);
  if (!cache && pod_find_cache(path)) {
    return true;
  }
  if (!cache) {
    cache = DEFAULT_CACHE_PATH;
  }

  char directory[PATH_MAX] = "";
  const char *separator = cache[0] != '/' && getcwd(directory, sizeof directory) ? "/" : "";
  return snprintf(path, PATH_MAX, "%s%s%s", directory, separator, cache) < PATH_MAX;
}

/* Finds the job's region, and the settings that are kept beside it. The region's format is not HAMi's, so it is a file
 * beside the one that the variable names. */
static void read_job(void) {
  char cache[PATH_MAX];
  if (!find_cache(cache) || snprintf(config.region_path, PATH_MAX, "%s.gorun", cache) >= PATH_MAX) {
    reject(CONFIG_CACHE_VARIABLE, "short enough for a path");
    return;
  }

  config.has_default_cache = strcmp(cache, DEFAULT_CACHE_PATH) == 0;
  if (!config.has_default_cache && pod_has_cache(cache)) {
    strcpy(config.hami_cache_path, cache);
    pod_region_path(cache, config.region_path);
  }

  /* Unrelated processes share the default path, so they inherit nothing through it. */
  if (!config.has_default_cache) {
    settings_load(config.region_path);
  }
}

/* HAMi takes any number, of which a lower one wins. So a value that is none is only warned of. */
static void read_priority(void) {
  static const char *const names[] = {"high", "normal", "low"};
  const int lowest = 2;

  const char *text = variable(PRIORITY_VARIABLE);
  if (!text) {
    return;
  }

  int number = -1;
  for (int priority = 0; priority <= lowest; priority++) {
    if (parse_is_word(text, names[priority])) {
      number = priority;
    }
  }
  if (number < 0 && !parse_percent(text, &number)) {
    log_message(LOG_WARNING, PRIORITY_VARIABLE "=\"%.100s\" is not 0 (high), 1 or 2 (low), and is ignored", text);
    return;
  }

  config.has_priority = true;
  config.priority = number < lowest ? number : lowest;
}

/* Overwrites *is_on with the variable's value, if it has one. */
static void read_switch(const char *name, bool *is_on) {
  const char *text = variable(name);
  if (!text) {
    return;
  }

  *is_on = parse_is_word(text, "1") || parse_is_word(text, "true");
  if (!*is_on && !parse_is_word(text, "0") && !parse_is_word(text, "false")) {
    reject(name, "1 or 0");
  }
}

static void read_swap(void) {
  /* HAMi's library never reads its own variable, so no value of it can be an error. */
  const char *oversubscribe = variable(OVERSUBSCRIBE_VARIABLE);
  config.swaps = oversubscribe && (parse_is_word(oversubscribe, "true") || parse_is_word(oversubscribe, "1"));
  read_switch(SWAP_VARIABLE, &config.swaps);

  if (config.swaps && config.scheduler_is_disabled) {
    log_message(LOG_WARNING, "swap is off, because " POLICY_VARIABLE "=disable lets no launch be held back");
    config.swaps = false;
  }
  if (!config.swaps) {
    return;
  }

  read_memory_limit(SWAP_LIMIT_VARIABLE, &config.swap_limit_bytes);
  config.swap_timeout_seconds = DEFAULT_SWAP_TIMEOUT_SECONDS;
  const char *timeout = variable(SWAP_TIMEOUT_VARIABLE);
  if (timeout && !parse_seconds(timeout, &config.swap_timeout_seconds)) {
    reject(SWAP_TIMEOUT_VARIABLE, "a time from 1s to 24h, such as 90 or 5m");
  }
  config_swaps = true;
}

static void read_scheduling(void) {
  config.priority = 1;
  if (config.scheduler_is_disabled) {
    return;
  }

  read_priority();
  read_switch(BURST_VARIABLE, &config.bursts);
}

static void read_log_level(void) {
  const char *text = settings_own("LIBCUDA_LOG_LEVEL");
  if (text && atoi(text) >= 0) {
    log_set_level(atoi(text));
  }
}

static void load(void) {
  read_log_level();
  read_job();
  read_all_limits();
  read_scheduling();
  read_swap();
  read_text(config.node_dir, CONFIG_NODE_VARIABLE);
  read_text(config.job_name, NAME_VARIABLE);

  is_loaded = true;
}

const struct config *config_get(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!is_loaded) {
    pthread_once(&once, load);
  }
  return &config;
}

struct limits config_limits_of(unsigned nvml_index) {
  if (nvml_index >= CONFIG_NUMBERED_DEVICES) {
    return config_get()->default_limits;
  }
  return config_get()->device_limits[nvml_index];
}
