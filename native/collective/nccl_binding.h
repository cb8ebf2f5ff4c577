/* The C side of the NCCL transport. It exists because cgo cannot call through function pointers. The values here are
 * those of nccl.h, so that building needs no NCCL. Unless it says otherwise, a function returns an ncclResult_t. */
#ifndef GORUN_NCCL_BINDING_H
#define GORUN_NCCL_BINDING_H

#include <stddef.h>
#include <stdint.h>

enum {
  NCCL_SUCCESS = 0,
  NCCL_INVALID_ARGUMENT = 4,
  NCCL_IN_PROGRESS = 7,
};

typedef struct {
  char bytes[128];
} nccl_unique_id;

/* The values of Go's Operation. */
enum nccl_operation {
  NCCL_ALL_REDUCE,
  NCCL_ALL_GATHER,
  NCCL_REDUCE_SCATTER,
  NCCL_BROADCAST,
  NCCL_ALL_TO_ALL,
  NCCL_SEND_RECEIVE,
};

/* One rank's communicator. */
struct nccl_comm {
  void *handle; /* NCCL owns it, from nccl_init to nccl_destroy or nccl_abort */
  int rank;
  int size;
};

/* Loads the library. Returns null, or why it cannot be used. Every other function needs this to have succeeded. */
const char *nccl_load(const char *path);

/* Returns 10000 × major + 100 × minor + patch. */
int nccl_version(void);

/* Returns NCCL's short description of a result. */
const char *nccl_result_text(int result);

/* Returns the latest warning that NCCL logged in this process, which usually gives a failure's cause. */
const char *nccl_last_error(void);

int nccl_get_unique_id(nccl_unique_id *id);

/* Sets comm->handle, once every rank has called it with the same ID. */
int nccl_init(struct nccl_comm *comm, nccl_unique_id id);

/* Queues a collective on a CUstream. `send` and `receive` are device pointers, and `sent` counts floats. */
int nccl_enqueue(struct nccl_comm comm, enum nccl_operation operation, uintptr_t send, uintptr_t receive, size_t sent,
                 void *stream);

/* Returns the error that NCCL's own threads have met, if any. Any thread may call it. */
int nccl_async_error(struct nccl_comm comm);

/* Each frees the communicator. Destroying waits for its queued work, and aborting cancels that work. */
int nccl_destroy(struct nccl_comm comm);
int nccl_abort(struct nccl_comm comm);

#endif
