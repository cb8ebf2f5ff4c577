/* The gate through which a process's calls reach its GPU memory, and the line in which its allocations wait for room.
 *
 * Memory may move only while the gate is closed and the process is drained: no call is inside, no stream is being
 * captured, and all queued work has ended. The gate decides nothing. swapper.c opens it, closes it, and answers those
 * that wait. */
#ifndef GORUN_SWAP_GATE_H
#define GORUN_SWAP_GATE_H

#include "../core/gpu.h"

#pragma GCC visibility push(hidden)

/* These serve the two inline functions. */
extern atomic_bool gate_is_open;
extern atomic_bool gate_was_used;
extern atomic_int gate_calls_inside;
CUresult gate_enter_slowly(void);

#pragma GCC visibility pop

/* ---- For the program's threads ---- */

/* Blocks until all of the process's memory is on its GPUs. It then stays there until gate_leave, which must follow
 * unless this fails. The count is raised before the flag is read, and a drain does the reverse. */
static inline CUresult gate_enter(void) {
  gate_calls_inside++;
  return gate_is_open ? CUDA_SUCCESS : gate_enter_slowly();
}

static inline void gate_leave(void) {
  atomic_store_explicit(&gate_was_used, true, memory_order_relaxed);
  gate_calls_inside--;
}

struct room_request {
  CUdevice device;
  int64_t bytes;          /* it is refused if these cannot be had */
  int64_t extra_bytes;    /* these are freed too, as far as they can be */
  int64_t reserved_bytes; /* what is left of the grant */
  bool is_all;            /* set with the grant: asking for more would free nothing more */
};

/* Blocks until the GPU has room. If it succeeds, the room is reserved until gate_return_room. */
CUresult gate_await_room(struct room_request *request);
void gate_return_room(struct room_request *request);

/* Takes memory that has been allocated off the reservation, since it would otherwise count twice. */
void gate_use_room(struct room_request *request, int64_t bytes);

/* Synchronising a context would invalidate a capture in it. The first of these returns false if one is in progress,
 * and otherwise pauses new ones until the second. */
bool gate_begin_synchronizing(void);
void gate_end_synchronizing(void);

/* Waits for those that are synchronising. Call it after captures_begin, and before the driver begins the capture. */
void gate_await_synchronizing(void);

/* ---- For the swapper and the drainer ---- */

struct gate_state {
  bool has_worked; /* since the last observation */
  bool is_drained;
  bool has_waiting_call;
  int64_t waiting_since;                 /* of the oldest call or request; 0 if there is none */
  struct room_request request[MAX_GPUS]; /* the oldest for each GPU; its bytes are 0 if there is none */
  int64_t reserved_bytes[MAX_GPUS];
};

void gate_observe(struct gate_state *state);

/* Opening admits every call that is waiting. */
void gate_set_open(bool is_open);

/* Admits the oldest call through the closed gate. */
void gate_admit_one(void);

/* Answers the oldest request for room on a GPU. */
void gate_answer_request(CUdevice device, CUresult result, bool is_all);

/* Fails every call and request that is waiting. */
void gate_refuse_all(CUresult error);

enum drain_status {
  DRAIN_NOT_NEEDED,
  DRAIN_BLOCKED, /* by a call inside, or a capture */
  DRAIN_BEGUN,
};

/* After DRAIN_BEGUN the caller synchronises every context, and then calls gate_end_drain. The process is then drained,
 * unless a call has been admitted meanwhile. */
enum drain_status gate_begin_drain(void);
void gate_end_drain(void);

#endif
