/* A batch is what NCCL would run as one kernel: a collective, or a group of them on one communicator and stream. */
#ifndef GORUN_NCCLSIM_BATCH_H
#define GORUN_NCCLSIM_BATCH_H

#include "device.h"

/* One call of NCCL's. */
struct call {
  const char *op; /* the name that gorun knows, as a string constant */
  long bytes;     /* nccl-tests' size: the whole buffer */
  int peer;       /* of a send or a receive, and otherwise -1 */
  struct communicator *comm;
  CUstream stream;
  struct transfer transfer;
};

extern const char op_send[], op_receive[];

/* Runs the calls' transfers in the time that gorun gives for `whole`, which describes them together. */
enum nccl_result batch_run(const struct call *whole, const struct call *calls, size_t count);

/* Returns that time, and runs nothing. */
long batch_time_ns(const struct call *whole);

/* Gives each receive among the calls its data, and returns what they amount to together.
 * The calls are sends and receives of one communicator. They are rewritten, and *count may shrink. */
struct call point_to_point_match(struct call *calls, size_t *count);

#endif
