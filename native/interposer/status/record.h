/* A process's status file: a struct status_process, followed by a struct status_gpu for each GPU that it has used. This
 * is a stored format, version 1, which internal/tenants reads.
 *
 * Integers are native-endian, and times are nanoseconds. Text is padded with zeroes, and not terminated if it is full.
 */
#ifndef GORUN_STATUS_RECORD_H
#define GORUN_STATUS_RECORD_H

#include <stdint.h>

#define STATUS_MAGIC 0x31617473726f67ULL /* "gorsta1" */
#define STATUS_SUFFIX ".v1.status"

enum status_flags {
  STATUS_BURSTS = 1,        /* its share is a guarantee, and not a ceiling */
  STATUS_IS_DISABLED = 2,   /* GPU_CORE_UTILIZATION_POLICY=disable: it takes no share or priority */
  STATUS_IS_SCHEDULED = 4,  /* its launches are being timed */
  STATUS_DEFAULT_CACHE = 8, /* it names no cache file, and so shares its limits with every such process */
};

struct status_process {
  uint64_t magic;
  uint64_t job;            /* identity_of_job */
  int64_t started_at;      /* CLOCK_MONOTONIC */
  int64_t updated_at;      /* likewise */
  uint64_t changes_serial; /* of the last change that it has applied (core/changes.h) */
  int32_t pid;             /* in its own namespace */
  uint32_t uid;            /* likewise; it names the private directory */
  uint32_t priority;       /* 0 is high, 1 normal and 2 low */
  uint32_t flags;          /* enum status_flags */
  uint32_t gpu_count;
  uint32_t reserved;
  char name[64];
  char pod_namespace[64];
  char pod[256];
};

struct status_gpu {
  char uuid[48];
  char model[64];
  uint64_t total_bytes;

  /* Without a limit, memory is not counted. */
  uint64_t limit_bytes;
  uint64_t used_bytes;    /* this process's part of what counts against the limit */
  uint64_t swapped_bytes; /* in host memory now */
  uint64_t fixed_bytes;   /* allocated by a job that swaps, and unable to move */
  uint64_t refusals;

  uint64_t compute_ns;
  uint64_t throttled_ns;
  /* The growth of those two in the last recent_ns, which is about a second. */
  uint64_t recent_compute_ns;
  uint64_t recent_throttled_ns;
  uint64_t recent_ns;

  uint32_t compute_percent; /* 0 if it has no limit */
  uint32_t nvml_pid;        /* 0 if it is not known */
};

_Static_assert(sizeof(struct status_process) == 448, "a status file is a stored format");
_Static_assert(sizeof(struct status_gpu) == 208, "a status file is a stored format");

#endif
