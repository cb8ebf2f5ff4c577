/* The CUDA driver, which is loaded on first use. */
#ifndef GORUN_NCCLSIM_DEVICE_H
#define GORUN_NCCLSIM_DEVICE_H

#include <stdbool.h>

#include "../cuda/cuda_functions.h"
#include "nccl.h"
#include "transfer.h"

/* Valid after device_open has succeeded. */
extern struct cuda_driver driver;

/* Loads the driver, and gives the calling thread the rank's context if it has none. */
enum nccl_result device_open(void);

/* Turns a driver's error into a refusal that names the call. */
enum nccl_result device_check(const char *call, CUresult result);

bool device_is_capturing(CUstream stream);

/* Launches the kernel. With a duration it has a block for each channel, and without one as many as are useful. */
enum nccl_result device_launch(struct transfer transfer, int channels, CUstream stream);

/* Returns by how long the kernels that have ended have overrun their durations. */
long device_overrun_ns(void);

#endif
