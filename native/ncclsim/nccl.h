/* The part of NCCL's interface that the stand-in needs. The values and layouts are those of NCCL 2.17 and later. */
#ifndef GORUN_NCCLSIM_NCCL_H
#define GORUN_NCCLSIM_NCCL_H

#include <stddef.h>

#include "../cuda/cuda_types.h"

#define EXPORT __attribute__((visibility("default")))

/* Returns from the calling function if an expression gives an error. */
#define TRY(expression)                     \
  do {                                      \
    enum nccl_result tried_ = (expression); \
    if (tried_ != NCCL_SUCCESS) {           \
      return tried_;                        \
    }                                       \
  } while (0)

enum nccl_result {
  NCCL_SUCCESS = 0,
  NCCL_CUDA_ERROR = 1,
  NCCL_SYSTEM_ERROR = 2,
  NCCL_INVALID_ARGUMENT = 4,
  NCCL_INVALID_USAGE = 5,
};

enum {
  NCCL_SUM = 0,
  NCCL_BUILT_IN_REDUCTIONS = 5,
  NCCL_SCALAR_ON_HOST = 1,
  NCCL_SPLIT_NO_COLOUR = -1,
};

struct nccl_unique_id {
  char bytes[128];
};

/* The start of ncclConfig_t. */
struct nccl_config {
  size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
  int cluster_size;
  int min_blocks;
  int max_blocks;
  const char *net_name; /* gorun's hook for PyTorch puts the process group's tag here */
};

struct nccl_sim_info {
  size_t size;
  unsigned magic;
  unsigned version;
  float estimated_us;
};

struct communicator {
  int id; /* gorun's number for it */
  int size;
  int rank;
  /* Stands for NCCL's own buffers. It is allocated at the first collective, and is 0 until then. */
  CUdeviceptr buffers;
  /* Recorded after its latest collective, on that collective's stream. Null before the first. */
  CUevent latest;
  CUstream latest_stream;
};

#endif
