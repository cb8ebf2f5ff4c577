/* Moving chunks between a GPU and host memory, through the copy engine. The process must be drained (gate.h), and the
 * caller holds the contexts (devices.h).
 *
 * A chunk's old copy is given up only once the new one is whole, so an error at any point loses nothing. */
#ifndef GORUN_SWAP_MOVER_H
#define GORUN_SWAP_MOVER_H

#include "chunks.h"

/* A run of chunks in one direction. The oldest go first, so the same ones move every time, and find their host pages
 * still there. */
struct move {
  CUdevice device;
  bool to_device;
  struct hostcopy *engine;
  struct chunk *next;      /* the one that move_next would start; null if there is none */
  struct chunk *in_flight; /* oldest first */
  int64_t bytes_in_flight;
  int64_t bytes_moved;
  CUresult error; /* of a copy */
};

/* Makes a device's copy engine, unless it has one. The engine needs a little GPU memory, so this is done early. */
CUresult mover_prepare(CUdevice device);

/* Forgets the engine of a context that has been destroyed. */
void mover_forget_context(CUcontext context);

/* Takes chunks_lock, which move_end releases. move_end must follow even if nothing can be moved. */
void move_begin(struct move *move, CUdevice device, bool to_device);

/* Starts the next chunk, and completes those that have arrived. Returns false if it cannot: there is none, its
 * destination has no room, or a copy has failed. */
bool move_next(struct move *move);

/* Waits for the chunks in flight. Returns the error of a copy, if one failed. */
CUresult move_end(struct move *move);

/* Gives up the host pages of chunks that are on the GPU, for about so long. Returns true once it has seen them all. */
bool mover_give_up_host_pages(int64_t duration);

#endif
