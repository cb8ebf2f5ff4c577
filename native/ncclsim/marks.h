/* A mark is a point on a stream. gorun hears of it at once, and of its time when the GPU has reached it. */
#ifndef GORUN_NCCLSIM_MARKS_H
#define GORUN_NCCLSIM_MARKS_H

#include "device.h"

/* Sets a mark on a stream or, for a program that has not started CUDA, on the host's clock. */
enum nccl_result marks_set(const char *label, CUstream stream, bool on_device);

/* Tells gorun how much device memory is in use. The device must be open. */
void marks_report_memory(long also_bytes);

/* Waits for every mark, and sends gorun all that it has yet to hear. */
void marks_finish(void);

long marks_host_ns(void);

#endif
