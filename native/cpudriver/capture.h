/* Stream capture. As on a GPU, querying or waiting for a stream or an event invalidates a capture in progress, so
 * tests catch an interposer that does it. */
#ifndef GORUN_CPUDRIVER_CAPTURE_H
#define GORUN_CPUDRIVER_CAPTURE_H

#include "api.h"

/* Guards a call that is not allowed during a capture. If a capture forbids the call, invalidates that capture and
 * fails. `stream` is the resolved stream that the call is about, or null if it is about none. */
CUresult capture_forbid(CUstream stream);

/* Ends the stream's capture, if it has one, and discards the graph. */
void capture_abandon(CUstream stream);

#endif
