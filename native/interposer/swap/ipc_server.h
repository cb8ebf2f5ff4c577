/* Handing the chunks of an exported allocation to another process.
 *
 * The driver exports a chunk as a file descriptor, which only a Unix socket can carry. So a process that has exported
 * anything listens on an abstract one. An importer sends the handle, and is sent a descriptor for each chunk. */
#ifndef GORUN_SWAP_IPC_SERVER_H
#define GORUN_SWAP_IPC_SERVER_H

#include "../core/gpu.h"

#define IPC_MAGIC 0x31637069726f67ULL /* "goripc1" */

/* The content of a CUipcMemHandle for an allocation that is made of chunks. This is a format, version 1. */
struct ipc_handle {
  uint64_t magic;
  uint64_t socket_id; /* anyone can list this ... */
  uint64_t secret[2]; /* ... but only those who were given a handle know this */
  uint64_t start;
  uint64_t id;
  uint64_t bytes;
  uint64_t chunk_bytes;
};

_Static_assert(sizeof(struct ipc_handle) == sizeof(CUipcMemHandle), "it must fill the driver's handle");

/* Starts listening, unless this process has, and fills in the handle's first three fields. */
CUresult ipc_server_start(struct ipc_handle *handle);

/* Reports whether this process made a handle. */
bool ipc_is_own(const struct ipc_handle *handle);

/* Asks a handle's exporter for its chunks. Returns a socket, which the caller closes, or -1. */
int ipc_connect(const struct ipc_handle *handle);

/* Returns the next chunk's descriptor, which the caller closes, or -1. */
int ipc_receive_chunk(int socket_fd);

#endif
