/* Communicators, and the rest of NCCL's interface. Every function that takes a communicator must be here, since
 * the real library, which may be loaded too, would crash on one of ours. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "link.h"
#include "marks.h"

enum {
  VERSION = 22809, /* the NCCL whose interface this is */
  UNKNOWN = -1,
};

/* gorun knows the size and the rank of a split from its tag. */
static enum nccl_result create(struct communicator **created, int size, int rank, const struct nccl_config *config) {
  HOLD_LOCK();

  struct communicator *comm = calloc(1, sizeof *comm);
  if (!comm) {
    return NCCL_SYSTEM_ERROR;
  }

  link_tell("communicator %d %d %s", size, rank, config && config->net_name ? config->net_name : "-");
  sscanf(link_reply(), "%d %d %d", &comm->id, &comm->size, &comm->rank);

  *created = comm;
  return NCCL_SUCCESS;
}

EXPORT int ncclCommInitRankConfig(struct communicator **comm, int size, struct nccl_unique_id id, int rank,
                                  const struct nccl_config *config) {
  return rank >= 0 && rank < size ? create(comm, size, rank, config) : NCCL_INVALID_ARGUMENT;
}

EXPORT int ncclCommInitRank(struct communicator **comm, int size, struct nccl_unique_id id, int rank) {
  return ncclCommInitRankConfig(comm, size, id, rank, NULL);
}

EXPORT int ncclCommInitRankScalable(struct communicator **comm, int size, int rank, int id_count,
                                    struct nccl_unique_id *ids, const struct nccl_config *config) {
  return ncclCommInitRankConfig(comm, size, ids[0], rank, config);
}

EXPORT int ncclCommSplit(struct communicator *parent, int colour, int key, struct communicator **comm,
                         const struct nccl_config *config) {
  *comm = NULL;
  return colour == NCCL_SPLIT_NO_COLOUR ? NCCL_SUCCESS : create(comm, UNKNOWN, UNKNOWN, config);
}

EXPORT int ncclCommDestroy(struct communicator *comm) {
  HOLD_LOCK();

  if (comm && comm->latest && device_open() == NCCL_SUCCESS) {
    marks_report_memory(0);
    marks_finish();
    driver.cuEventDestroy_v2(comm->latest);
    driver.cuMemFree_v2(comm->buffers);
  }

  free(comm);
  return NCCL_SUCCESS;
}

EXPORT int ncclCommAbort(struct communicator *comm) {
  return ncclCommDestroy(comm);
}

EXPORT int ncclGetVersion(int *version) {
  *version = VERSION;
  return NCCL_SUCCESS;
}

EXPORT int ncclGetUniqueId(struct nccl_unique_id *id) {
  memset(id, 0, sizeof *id);
  return NCCL_SUCCESS;
}

EXPORT const char *ncclGetErrorString(int result) {
  return result == NCCL_SUCCESS ? "no error" : "an error in gorun's stand-in NCCL";
}

EXPORT const char *ncclGetLastError(struct communicator *comm) {
  return link_last_error();
}

EXPORT int ncclCommGetAsyncError(struct communicator *comm, int *error) {
  *error = NCCL_SUCCESS;
  return NCCL_SUCCESS;
}

EXPORT int ncclCommCount(const struct communicator *comm, int *count) {
  *count = comm->size;
  return NCCL_SUCCESS;
}

EXPORT int ncclCommUserRank(const struct communicator *comm, int *rank) {
  *rank = comm->rank;
  return NCCL_SUCCESS;
}

EXPORT int ncclCommCuDevice(const struct communicator *comm, int *device) {
  HOLD_LOCK();
  TRY(device_open());
  return device_check("cuCtxGetDevice", driver.cuCtxGetDevice(device));
}

EXPORT int ncclMemAlloc(CUdeviceptr *pointer, size_t bytes) {
  HOLD_LOCK();
  TRY(device_open());
  return driver.cuMemAlloc_v2(pointer, bytes) == CUDA_SUCCESS ? NCCL_SUCCESS : NCCL_CUDA_ERROR;
}

EXPORT int ncclMemFree(CUdeviceptr pointer) {
  HOLD_LOCK();
  TRY(device_open());
  return device_check("cuMemFree", driver.cuMemFree_v2(pointer));
}

/* Registering a buffer only speeds NCCL up. */

EXPORT int ncclCommRegister(struct communicator *comm, void *buffer, size_t bytes, void **handle) {
  *handle = buffer;
  return NCCL_SUCCESS;
}

EXPORT int ncclCommWindowRegister(struct communicator *comm, void *buffer, size_t bytes, void **window, int flags) {
  return ncclCommRegister(comm, buffer, bytes, window);
}

/* These two define functions that ignore their arguments, which the calling convention allows. */
#define DOES_NOTHING(name) \
  EXPORT int name(void) {  \
    return NCCL_SUCCESS;   \
  }

#define IS_REFUSED(name, reason)                       \
  EXPORT int name(void) {                              \
    HOLD_LOCK();                                       \
    return link_refuse("it calls " #name ", " reason); \
  }

DOES_NOTHING(ncclCommFinalize)
DOES_NOTHING(ncclCommDeregister)
DOES_NOTHING(ncclCommWindowDeregister)
DOES_NOTHING(ncclDevCommDestroy)

IS_REFUSED(ncclCommInitAll, "which drives several GPUs from one process; start a process for each")
IS_REFUSED(ncclCommShrink, "which changes the job's size")
IS_REFUSED(ncclCommGrow, "which changes the job's size")
IS_REFUSED(ncclCommGetUniqueId, "which changes the job's size")
IS_REFUSED(ncclCommRevoke, "which recovers from a failed rank")
IS_REFUSED(ncclCommSuspend, "which gorun does not model")
IS_REFUSED(ncclCommResume, "which gorun does not model")
IS_REFUSED(ncclCommMemStats, "which gorun does not model")
IS_REFUSED(ncclCommQueryProperties, "and so communicates from its own kernels")
IS_REFUSED(ncclDevCommCreate, "and so communicates from its own kernels")
IS_REFUSED(ncclWinGetUserPtr, "and so uses one-sided communication")
IS_REFUSED(ncclPutSignal, "and so uses one-sided communication")
IS_REFUSED(ncclSignal, "and so uses one-sided communication")
IS_REFUSED(ncclWaitSignal, "and so uses one-sided communication")
