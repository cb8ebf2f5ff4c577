/* The socket to gorun. Each message is a line, and a question gets a line in reply. */
#ifndef GORUN_NCCLSIM_LINK_H
#define GORUN_NCCLSIM_LINK_H

#include <pthread.h>

#include "nccl.h"

/* Callers hold this for every function of link.h, device.h, marks.h and batch.h. */
extern pthread_mutex_t link_lock;

/* Holds link_lock until the end of the block. */
#define HOLD_LOCK() __attribute__((cleanup(link_unlock))) int held_ = pthread_mutex_lock(&link_lock)

void link_unlock(int *unused);

/* Sends a message. If gorun is gone, this ends the process: nothing could be predicted. */
__attribute__((format(printf, 1, 2))) void link_tell(const char *format, ...);

/* Returns the reply to the last message, which is valid until the next call. */
const char *link_reply(void);

/* Waits for gorun to kill the whole rank. If this process exited, a shell script would go on to its next command. */
__attribute__((noreturn)) void link_await_end(void);

/* Has gorun end the prediction with a reason, which ncclGetLastError also gives. Returns an error for the caller. */
__attribute__((format(printf, 1, 2))) enum nccl_result link_refuse(const char *format, ...);

const char *link_last_error(void);

#endif
