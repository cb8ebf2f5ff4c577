/* The parts of CUPTI's activity records that we read. Their later versions have only added fields
 * after these. `make check-headers` compares them with NVIDIA's. */
#ifndef GORUN_CUPTI_RECORDS_H
#define GORUN_CUPTI_RECORDS_H

#include <stdint.h>

enum {
  RECORD_COPY = 1,
  RECORD_FILL = 2,
  RECORD_DRIVER_CALL = 4,
  RECORD_RUNTIME_CALL = 5,
  RECORD_KERNEL = 10, /* the kind that lets kernels run at once */
  RECORD_PEER_COPY = 22,
  DOMAIN_DRIVER = 1,
  DOMAIN_RUNTIME = 2,
  THREAD_IDS_OF_THE_SYSTEM = 1,
  FLUSH_FORCED = 1,
};

enum {
  HOST_TO_DEVICE = 1,
  DEVICE_TO_HOST = 2,
  DEVICE_TO_DEVICE = 8,
  PEER_TO_PEER = 10,
  PAGEABLE = 1
};

struct call_record {
  uint32_t kind, cbid;
  uint64_t start, end;
  uint32_t processId, threadId, correlationId;
};

struct kernel_record {
  uint32_t kind, unread[3];
  uint64_t start, end, completed;
  uint32_t deviceId, contextId, streamId, shape[10], correlationId;
  int64_t gridId;
  const char *name;
};

/* A fill's record is the same, but for what follows its kind. */
struct copy_record {
  uint32_t kind;
  uint8_t copyKind, srcKind, dstKind, flags;
  uint64_t bytes, start, end;
  uint32_t deviceId, contextId, streamId, correlationId;
};

/* A copy between devices names them both first. */
struct peer_copy_record {
  uint32_t unread[15], correlationId;
};

#endif
