/* Making a driver call that may need GPU memory which other jobs hold.
 *
 * If the call's size is known, room is made first. Whenever the driver says that it is out of memory, more room is
 * made and the call is repeated, until the other jobs have nothing left to give. */
#ifndef GORUN_SWAP_ROOM_H
#define GORUN_SWAP_ROOM_H

#include "gate.h"

struct room_attempt {
  struct room_request request; /* its device is NO_DEVICE for the current one */
  bool has_room;               /* the request has been granted, and not yet returned */
  bool is_due;                 /* the call should be made now */
  int failures;
  int races; /* the grants of all that could be had, which another job may have got to first */
  CUresult result;
};

/* These serve the macros. */
void room_first_attempt(struct room_attempt *attempt, CUdevice device, uint64_t bytes);
void room_end_attempt(struct room_attempt *attempt);

/* Notes that the call in progress on this thread has allocated a chunk. Call it before publishing the chunk. */
void room_note_allocated(uint64_t bytes);

/* Has other jobs free so many bytes on a device, besides its headroom, as far as they can. Nothing is reserved. */
void room_make_spare(CUdevice device, uint64_t bytes);

/* The two macros give the result of `call`. With swap off, they only make it. */

/* For a call that takes so many bytes on a device. They are 0 if they are few, or not known. */
#define WITH_ROOM(device, bytes, call)           \
  ({                                             \
    struct room_attempt attempt;                 \
    room_first_attempt(&attempt, device, bytes); \
    while (attempt.is_due) {                     \
      attempt.result = (call);                   \
      room_end_attempt(&attempt);                \
    }                                            \
    attempt.result;                              \
  })

/* For a call that uses the process's memory, such as a launch: it passes the gate. The driver may need room for it too,
 * to load a kernel or to back a graph. A call that the gate refuses is not repeated. */
#define WHILE_RESIDENT(call)                                                     \
  ({                                                                             \
    struct room_attempt attempt = {.request.device = NO_DEVICE, .is_due = true}; \
    bool is_gated = swap_is_on();                                                \
    while (attempt.is_due) {                                                     \
      attempt.result = is_gated ? gate_enter() : CUDA_SUCCESS;                   \
      attempt.request.is_all |= attempt.result != CUDA_SUCCESS;                  \
      if (attempt.result == CUDA_SUCCESS) {                                      \
        attempt.result = (call);                                                 \
        if (is_gated) {                                                          \
          gate_leave();                                                          \
        }                                                                        \
      }                                                                          \
                                                                                 \
      attempt.is_due = false;                                                    \
      if (attempt.has_room || attempt.result == CUDA_ERROR_OUT_OF_MEMORY) {      \
        room_end_attempt(&attempt);                                              \
      }                                                                          \
    }                                                                            \
    attempt.result;                                                              \
  })

#endif
