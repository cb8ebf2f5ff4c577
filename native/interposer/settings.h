/* HAMi's environment variables, read once, when the process first looks for CUDA or NVML. */
#ifndef GORUN_SETTINGS_H
#define GORUN_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

enum {
  NUMBERED_DEVICES = 16
};

struct limits {
  uint64_t memory; /* bytes; 0 is unlimited */
  int compute;     /* percent; 0 is unlimited */
};

struct settings {
  struct limits general, numbered[NUMBERED_DEVICES]; /* numbered by NVML index */
  bool has_numbered, limits_memory, limits_compute;
  bool malformed; /* a variable was unreadable, and the user has been told which */
  int log_level;
  char region_path[4096], clock_path[4096]; /* clock_path is empty without a shared clock */
};

const struct settings *settings(void);

enum {
  LOG_ERROR = 0,
  LOG_WARNING = 2,
  LOG_INFO = 3
};

__attribute__((format(printf, 2, 3))) void say(int level, const char *format, ...);

#endif
