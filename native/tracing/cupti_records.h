/* The parts of CUPTI's activity records that gorun reads, so that building needs no CUDA toolkit. The fields keep
 * NVIDIA's names. Later versions of the records have only added fields after these. `make check-headers` compares the
 * values and layouts with NVIDIA's own headers. */
#ifndef GORUN_CUPTI_RECORDS_H
#define GORUN_CUPTI_RECORDS_H

#include <stdint.h>

/* CUpti_ActivityKind, which is the first field of every record. */
enum {
  RECORD_COPY = 1,
  RECORD_FILL = 2,
  RECORD_DRIVER_CALL = 4,
  RECORD_RUNTIME_CALL = 5,
  RECORD_KERNEL = 10, /* CONCURRENT_KERNEL, which does not make kernels run one at a time */
  RECORD_PEER_COPY = 22,
};

/* Arguments of CUPTI's functions. */
enum {
  DOMAIN_DRIVER = 1,
  DOMAIN_RUNTIME = 2,
  THREAD_ID_TYPE_SYSTEM = 1,
  FLUSH_FORCED = 1,
};

/* Values of a copy's copyKind, and of its srcKind and dstKind. */
enum {
  COPY_HOST_TO_DEVICE = 1,
  COPY_DEVICE_TO_HOST = 2,
  COPY_DEVICE_TO_DEVICE = 8,
  COPY_PEER_TO_PEER = 10,
  MEMORY_PAGEABLE = 1,
};

/* CUpti_ActivityAPI. All times are in nanoseconds, by CUPTI's clock. */
struct call_record {
  uint32_t kind;
  uint32_t cbid; /* which function was called */
  uint64_t start;
  uint64_t end;
  uint32_t processId;
  uint32_t threadId;
  uint32_t correlationId;
};

/* CUpti_ActivityKernel. */
struct kernel_record {
  uint32_t kind;
  uint32_t unread[3];
  uint64_t start;
  uint64_t end;
  uint64_t completed;
  uint32_t deviceId;
  uint32_t contextId;
  uint32_t streamId;
  uint32_t shape[10]; /* the grid, the block and their memory */
  uint32_t correlationId;
  int64_t gridId;
  const char *name; /* CUPTI owns it */
};

/* CUpti_ActivityMemcpy. A memset's record is the same, except for the four bytes after its kind. */
struct copy_record {
  uint32_t kind;
  uint8_t copyKind;
  uint8_t srcKind;
  uint8_t dstKind;
  uint8_t flags;
  uint64_t bytes;
  uint64_t start;
  uint64_t end;
  uint32_t deviceId;
  uint32_t contextId;
  uint32_t streamId;
  uint32_t correlationId;
};

/* CUpti_ActivityMemcpyPtoP. It begins as a copy's record does, but names both devices before its correlation. */
struct peer_copy_record {
  uint32_t unread[15];
  uint32_t correlationId;
};

#endif
