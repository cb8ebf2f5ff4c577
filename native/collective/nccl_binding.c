#include "nccl_binding.h"

#include <dlfcn.h>

enum {
  NCCL_SUM = 0,
  NCCL_FLOAT32 = 7,
  BROADCAST_ROOT = 0,
};

/* A row is X(result type, name without its "nccl", parameters). */
#define NCCL_FUNCTIONS(X)                                                                                            \
  X(int, GetVersion, (int *version))                                                                                 \
  X(int, GetUniqueId, (nccl_unique_id * id))                                                                         \
  X(int, CommInitRank, (void **comm, int size, nccl_unique_id id, int rank))                                         \
  X(int, CommDestroy, (void *comm))                                                                                  \
  X(int, CommAbort, (void *comm))                                                                                    \
  X(int, CommGetAsyncError, (void *comm, int *error))                                                                \
  X(const char *, GetErrorString, (int result))                                                                      \
  X(const char *, GetLastError, (void *comm))                                                                        \
  X(int, AllReduce, (const void *send, void *receive, size_t count, int type, int op, void *comm, void *stream))     \
  X(int, ReduceScatter, (const void *send, void *receive, size_t count, int type, int op, void *comm, void *stream)) \
  X(int, Broadcast, (const void *send, void *receive, size_t count, int type, int root, void *comm, void *stream))   \
  X(int, AllGather, (const void *send, void *receive, size_t count, int type, void *comm, void *stream))             \
  X(int, Send, (const void *send, size_t count, int type, int peer, void *comm, void *stream))                       \
  X(int, Recv, (void *receive, size_t count, int type, int peer, void *comm, void *stream))                          \
  X(int, GroupStart, (void))                                                                                         \
  X(int, GroupEnd, (void))

#define POINTER(result, name, parameters) result(*name) parameters;

static struct {
  NCCL_FUNCTIONS(POINTER)
} nccl;

#define RESOLVE_OR_RETURN(result, name, parameters)                 \
  nccl.name = dlsym(library, "nccl" #name);                         \
  if (!nccl.name) {                                                 \
    return "it has no nccl" #name "; NCCL 2.13 or later is needed"; \
  }

const char *nccl_load(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) {
    return dlerror();
  }

  NCCL_FUNCTIONS(RESOLVE_OR_RETURN)
  return NULL;
}

int nccl_version(void) {
  int version = 0;
  nccl.GetVersion(&version);
  return version;
}

const char *nccl_result_text(int result) {
  return nccl.GetErrorString(result);
}

const char *nccl_last_error(void) {
  return nccl.GetLastError(NULL);
}

int nccl_get_unique_id(nccl_unique_id *id) {
  return nccl.GetUniqueId(id);
}

int nccl_init(struct nccl_comm *comm, nccl_unique_id id) {
  return nccl.CommInitRank(&comm->handle, comm->size, id, comm->rank);
}

/* Queues one send and one receive. They must be inside a group, or each would wait for its peer. */
static int send_and_receive(struct nccl_comm comm, const float *send, int to_rank, float *receive, int from_rank,
                            size_t count, void *stream) {
  int result = nccl.Send(send, count, NCCL_FLOAT32, to_rank, comm.handle, stream);
  if (result != NCCL_SUCCESS) {
    return result;
  }
  return nccl.Recv(receive, count, NCCL_FLOAT32, from_rank, comm.handle, stream);
}

/* Ends a group, as must be done even after a failure. Returns the first error. */
static int end_group(int result_so_far) {
  int result = nccl.GroupEnd();
  return result_so_far != NCCL_SUCCESS ? result_so_far : result;
}

static int all_to_all(struct nccl_comm comm, const float *send, float *receive, size_t sent, void *stream) {
  size_t part = sent / comm.size;

  int result = nccl.GroupStart();
  for (int peer = 0; peer < comm.size && result == NCCL_SUCCESS; peer++) {
    result = send_and_receive(comm, send + peer * part, peer, receive + peer * part, peer, part, stream);
  }
  return end_group(result);
}

static int pass_round_ring(struct nccl_comm comm, const float *send, float *receive, size_t sent, void *stream) {
  int next = (comm.rank + 1) % comm.size;
  int previous = (comm.rank + comm.size - 1) % comm.size;

  int result = nccl.GroupStart();
  if (result == NCCL_SUCCESS) {
    result = send_and_receive(comm, send, next, receive, previous, sent, stream);
  }
  return end_group(result);
}

int nccl_enqueue(struct nccl_comm comm, enum nccl_operation operation, uintptr_t send, uintptr_t receive, size_t sent,
                 void *stream) {
  const float *from = (const float *)send;
  float *to = (float *)receive;

  switch (operation) {
  case NCCL_ALL_REDUCE:
    return nccl.AllReduce(from, to, sent, NCCL_FLOAT32, NCCL_SUM, comm.handle, stream);
  case NCCL_ALL_GATHER:
    return nccl.AllGather(from, to, sent, NCCL_FLOAT32, comm.handle, stream);
  case NCCL_REDUCE_SCATTER:
    return nccl.ReduceScatter(from, to, sent / comm.size, NCCL_FLOAT32, NCCL_SUM, comm.handle, stream);
  case NCCL_BROADCAST:
    return nccl.Broadcast(from, to, sent, NCCL_FLOAT32, BROADCAST_ROOT, comm.handle, stream);
  case NCCL_ALL_TO_ALL:
    return all_to_all(comm, from, to, sent, stream);
  case NCCL_SEND_RECEIVE:
    return pass_round_ring(comm, from, to, sent, stream);
  }
  return NCCL_INVALID_ARGUMENT;
}

int nccl_async_error(struct nccl_comm comm) {
  int error = NCCL_SUCCESS;
  int result = nccl.CommGetAsyncError(comm.handle, &error);
  if (result != NCCL_SUCCESS) {
    return result;
  }
  return error == NCCL_IN_PROGRESS ? NCCL_SUCCESS : error;
}

int nccl_destroy(struct nccl_comm comm) {
  return nccl.CommDestroy(comm.handle);
}

int nccl_abort(struct nccl_comm comm) {
  return nccl.CommAbort(comm.handle);
}
