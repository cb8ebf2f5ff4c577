/* How much host memory this process could still take before it, or anyone in its cgroups, would be killed. */
#ifndef GORUN_SWAP_HOST_MEMORY_H
#define GORUN_SWAP_HOST_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

/* Each figure is the least of the machine's and those of the cgroups above the process, of version 1 or 2. */
struct host_memory {
  int64_t total_bytes;
  int64_t available_bytes; /* free, or cached and so reclaimable */
};

/* Reads /proc and /sys under `root`, which is "" except in tests. */
struct host_memory host_memory_read(const char *root);

/* The default limit on a job's swapped memory. */
static inline int64_t host_memory_default_limit(struct host_memory host) {
  return host.total_bytes / 10 * 8;
}

/* Reports whether less than a quarter is left. */
static inline bool host_memory_is_short(struct host_memory host) {
  return host.available_bytes < host.total_bytes / 4;
}

/* What swap may take in order that a job can grow: all but a tenth of the total. It may be negative. */
static inline int64_t host_memory_for_growth(struct host_memory host) {
  return host.available_bytes - host.total_bytes / 10;
}

/* What swap may take at all. It is more, so that a switch can begin when growth has taken all that it may. */
static inline int64_t host_memory_for_switch(struct host_memory host) {
  return host.available_bytes - host.total_bytes / 20;
}

#endif
