/* The collectives and groups. Every absent rank is taken to hold this rank's data, so a sum is a multiple of it. */
#include <stdlib.h>
#include <string.h>

#include "batch.h"
#include "link.h"

enum {
  MAX_MULTIPLIERS = 256,
};

/* The calls of the thread's open group. The array is freed when the group ends. */
static _Thread_local struct {
  int depth;
  struct call *calls;
  size_t count;
  size_t capacity;
} group;

/* The scalars of ncclRedOpCreatePreMulSum, or 0 for a free slot. */
static double multipliers[MAX_MULTIPLIERS];

static bool is_point_to_point(const struct call *call) {
  return call->op == op_send || call->op == op_receive;
}

static bool share_a_batch(const struct call *a, const struct call *b) {
  bool same_kind = a->op == b->op || (is_point_to_point(a) && is_point_to_point(b));
  return same_kind && a->comm == b->comm && a->stream == b->stream;
}

/* Runs the group's calls in batches. If estimate_ns is not null, it only adds their times to that. */
static enum nccl_result run_batches(long *estimate_ns) {
  HOLD_LOCK();

  for (size_t start = 0, end = 0; start < group.count; start = end) {
    struct call *calls = &group.calls[start];
    struct call whole = calls[0];

    for (end = start + 1; end < group.count && share_a_batch(calls, &group.calls[end]); end++) {
      whole.bytes += group.calls[end].bytes;
    }

    size_t count = end - start;
    if (is_point_to_point(calls)) {
      whole = point_to_point_match(calls, &count);
    }

    if (estimate_ns) {
      *estimate_ns += batch_time_ns(&whole);
    } else {
      TRY(batch_run(&whole, calls, count));
    }
  }
  return NCCL_SUCCESS;
}

static enum nccl_result end_group(long *estimate_ns) {
  if (group.depth == 0) {
    return NCCL_INVALID_USAGE;
  }

  if (--group.depth > 0) {
    return NCCL_SUCCESS;
  }

  enum nccl_result result = run_batches(estimate_ns);
  free(group.calls);
  memset(&group, 0, sizeof group);
  return result;
}

EXPORT int ncclGroupStart(void) {
  group.depth++;
  return NCCL_SUCCESS;
}

EXPORT int ncclGroupEnd(void) {
  return end_group(NULL);
}

EXPORT int ncclGroupSimulateEnd(struct nccl_sim_info *info) {
  long estimate_ns = 0;
  TRY(end_group(&estimate_ns));
  info->estimated_us = estimate_ns / 1e3;
  return NCCL_SUCCESS;
}

/* Adds a call to the open group, or else runs it. */
static enum nccl_result submit(struct call call) {
  if (!call.comm || call.transfer.element_bytes == 0) {
    return NCCL_INVALID_ARGUMENT;
  }

  if (group.count == group.capacity) {
    size_t capacity = 2 * group.capacity + 1;
    struct call *grown = realloc(group.calls, capacity * sizeof *grown);
    if (!grown) {
      return NCCL_SYSTEM_ERROR;
    }

    group.calls = grown;
    group.capacity = capacity;
  }

  group.calls[group.count++] = call;
  ncclGroupStart();
  return end_group(NULL);
}

/* Returns a call that copies `count` elements. An unknown type gives an element of 0 bytes, which submit rejects. */
static struct call new_call(const char *op, const void *from, void *to, size_t count, int type,
                            struct communicator *comm, CUstream stream) {
  static const int element_bytes[TYPE_COUNT] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

  struct transfer transfer = {.to = to, .from = from, .copies = 1, .scale = 1, .type = type};
  transfer.element_bytes = type >= 0 && type < TYPE_COUNT ? element_bytes[type] : 0;
  transfer.bytes = count * transfer.element_bytes;

  return (struct call){op, transfer.bytes, -1, comm, stream, transfer};
}

static int size_of(const struct communicator *comm) {
  return comm ? comm->size : 0;
}

static int rank_in(const struct communicator *comm) {
  return comm ? comm->rank : 0;
}

/* Makes a call read its input and write nothing. */
static void only_read(struct call *call) {
  call->transfer.also_read = call->transfer.from;
  call->transfer.also_read_bytes = call->transfer.from ? call->transfer.bytes : 0;
  call->transfer.bytes = 0;
}

/* Returns the result of reducing equal values, over one of them. A product is left as it is, to stay finite. */
static double scale_of(int reduction, const struct communicator *comm) {
  int slot = reduction - NCCL_BUILT_IN_REDUCTIONS;
  if (slot < 0 || slot >= MAX_MULTIPLIERS) {
    return reduction == NCCL_SUM ? size_of(comm) : 1;
  }

  HOLD_LOCK();
  return multipliers[slot] * size_of(comm);
}

EXPORT int ncclAllReduce(const void *from, void *to, size_t count, int type, int reduction, struct communicator *comm,
                         CUstream stream) {
  struct call call = new_call("all-reduce", from, to, count, type, comm, stream);
  call.transfer.scale = scale_of(reduction, comm);
  return submit(call);
}

EXPORT int ncclReduce(const void *from, void *to, size_t count, int type, int reduction, int root,
                      struct communicator *comm, CUstream stream) {
  struct call call = new_call("reduce", from, to, count, type, comm, stream);
  call.transfer.scale = scale_of(reduction, comm);
  if (root != rank_in(comm)) {
    only_read(&call);
  }
  return submit(call);
}

EXPORT int ncclReduceScatter(const char *from, void *to, size_t count, int type, int reduction,
                             struct communicator *comm, CUstream stream) {
  struct call call = new_call("reduce-scatter", from, to, count, type, comm, stream);
  call.bytes *= size_of(comm);
  call.transfer.from = from + rank_in(comm) * call.transfer.bytes;
  call.transfer.scale = scale_of(reduction, comm);
  call.transfer.also_read = from;
  call.transfer.also_read_bytes = call.bytes;
  return submit(call);
}

EXPORT int ncclAllGather(const void *from, void *to, size_t count, int type, struct communicator *comm,
                         CUstream stream) {
  struct call call = new_call("all-gather", from, to, count, type, comm, stream);
  call.bytes *= size_of(comm);
  call.transfer.copies = size_of(comm);
  return submit(call);
}

/* Another root's data cannot be known, so the buffer keeps what it holds. */
EXPORT int ncclBroadcast(const void *from, void *to, size_t count, int type, int root, struct communicator *comm,
                         CUstream stream) {
  return submit(new_call("broadcast", root == rank_in(comm) ? from : to, to, count, type, comm, stream));
}

EXPORT int ncclBcast(void *buffer, size_t count, int type, int root, struct communicator *comm, CUstream stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

/* Each peer sends back what it is sent, as in point_to_point.c. */
EXPORT int ncclAlltoAll(const void *from, void *to, size_t count, int type, struct communicator *comm,
                        CUstream stream) {
  return submit(new_call("all-to-all", from, to, count * size_of(comm), type, comm, stream));
}

EXPORT int ncclGather(const void *from, void *to, size_t count, int type, int root, struct communicator *comm,
                      CUstream stream) {
  struct call call = new_call("gather", from, to, count, type, comm, stream);
  call.bytes *= size_of(comm);
  call.transfer.copies = size_of(comm);
  if (root != rank_in(comm)) {
    only_read(&call);
  }
  return submit(call);
}

EXPORT int ncclScatter(const char *from, void *to, size_t count, int type, int root, struct communicator *comm,
                       CUstream stream) {
  struct call call = new_call("scatter", NULL, to, count, type, comm, stream);
  call.bytes *= size_of(comm);
  if (root == rank_in(comm)) {
    call.transfer.from = from + root * call.transfer.bytes;
  }
  return submit(call);
}

static enum nccl_result submit_to_peer(struct call call, int peer) {
  call.peer = peer;
  return peer >= 0 && peer < size_of(call.comm) ? submit(call) : NCCL_INVALID_ARGUMENT;
}

EXPORT int ncclSend(const void *from, size_t count, int type, int peer, struct communicator *comm, CUstream stream) {
  struct call call = new_call(op_send, from, NULL, count, type, comm, stream);
  only_read(&call);
  return submit_to_peer(call, peer);
}

EXPORT int ncclRecv(void *to, size_t count, int type, int peer, struct communicator *comm, CUstream stream) {
  return submit_to_peer(new_call(op_receive, NULL, to, count, type, comm, stream), peer);
}

/* A scalar that is on the device, or is of 16 bits, is taken to make an average, which is what such scalars are for. */
EXPORT int ncclRedOpCreatePreMulSum(int *reduction, const void *scalar, int type, int residence,
                                    struct communicator *comm) {
  double multiplier = 0;
  if (residence == NCCL_SCALAR_ON_HOST && type == TYPE_FLOAT32) {
    multiplier = *(const float *)scalar;
  } else if (residence == NCCL_SCALAR_ON_HOST && type == TYPE_FLOAT64) {
    multiplier = *(const double *)scalar;
  }

  HOLD_LOCK();
  for (int slot = 0; slot < MAX_MULTIPLIERS; slot++) {
    if (multipliers[slot] == 0) {
      multipliers[slot] = multiplier != 0 ? multiplier : 1.0 / size_of(comm);
      *reduction = NCCL_BUILT_IN_REDUCTIONS + slot;
      return NCCL_SUCCESS;
    }
  }
  return link_refuse("it has more than %d reductions of its own at once", MAX_MULTIPLIERS);
}

EXPORT int ncclRedOpDestroy(int reduction, struct communicator *comm) {
  int slot = reduction - NCCL_BUILT_IN_REDUCTIONS;
  if (slot < 0 || slot >= MAX_MULTIPLIERS) {
    return NCCL_INVALID_ARGUMENT;
  }

  HOLD_LOCK();
  multipliers[slot] = 0;
  return NCCL_SUCCESS;
}
