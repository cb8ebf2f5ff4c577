#include "ipc_server.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "../core/background.h"
#include "../core/duration.h"
#include "../core/fork.h"
#include "../core/log.h"
#include "allocations.h"
#include "devices.h"

#define POLL_MILLISECONDS 50
#define SERVER_TIMEOUT_SECONDS 2
#define IMPORTER_TIMEOUT_SECONDS 30

/* Written once, under the lock, before the thread starts. */
static struct lock server_lock = LOCK_INITIALIZER(LOCK_SWAP_IPC);
static struct ipc_handle own;
static int listener = -1;

static void forget_server(void) {
  if (listener >= 0) {
    close(listener);
  }
  listener = -1;
  own = (struct ipc_handle){0};
  lock_reset(&server_lock);
}
AFTER_FORK(forget_server)

static socklen_t address_of(uint64_t socket_id, struct sockaddr_un *address) {
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "gorun-ipc-%016" PRIx64, socket_id);
  return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static void set_timeout(int socket_fd, int seconds) {
  struct timeval timeout = {.tv_sec = seconds};
  setsockopt(socket_fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  setsockopt(socket_fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
}

/* One byte, with room for one descriptor beside it. */
struct descriptor_message {
  char byte;
  struct iovec data;
  struct msghdr header;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void prepare_message(struct descriptor_message *message) {
  *message = (struct descriptor_message){
      .data = {.iov_base = &message->byte, .iov_len = 1},
      .header = {.msg_iov = &message->data, .msg_iovlen = 1},
  };
  message->header.msg_control = message->control;
  message->header.msg_controllen = sizeof message->control;
}

static bool send_descriptor(int socket_fd, int fd) {
  struct descriptor_message message;
  prepare_message(&message);

  struct cmsghdr *control = CMSG_FIRSTHDR(&message.header);
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  control->cmsg_len = CMSG_LEN(sizeof fd);
  memcpy(CMSG_DATA(control), &fd, sizeof fd);
  return sendmsg(socket_fd, &message.header, MSG_NOSIGNAL) == 1;
}

int ipc_receive_chunk(int socket_fd) {
  struct descriptor_message message;
  prepare_message(&message);

  bool is_received = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message.header, MSG_CMSG_CLOEXEC)) == 1;
  const struct cmsghdr *control = is_received ? CMSG_FIRSTHDR(&message.header) : NULL;
  int fd = -1;
  if (control && control->cmsg_type == SCM_RIGHTS) {
    memcpy(&fd, CMSG_DATA(control), sizeof fd);
  }
  return fd;
}

/* Returns the chunk at an offset of an exported allocation, with a reference for the caller, or null. */
static struct chunk *take_chunk(const struct ipc_handle *request, uint64_t offset) {
  struct chunk *chunk = NULL;

  lock_acquire(&chunks_lock);
  const struct swap_allocation *allocation = swap_allocation_find_locked(request->start + offset);
  if (allocation && allocation->id == request->id && allocation->is_exported) {
    chunk = mapping_find_locked(request->start + offset, 1)->chunk;
    chunk->references++;
  }
  lock_release(&chunks_lock);
  return chunk;
}

static bool send_chunk(int socket_fd, const struct chunk *chunk) {
  int fd;

  swap_contexts_hold();
  driver_switch_context(swap_context_of(chunk_device(chunk)));
  CUresult result = REAL(cuMemExportToShareableHandle, &fd, chunk->handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  driver_switch_context(NULL);
  swap_contexts_release();
  if (result != CUDA_SUCCESS) {
    return false;
  }

  bool is_sent = send_descriptor(socket_fd, fd);
  close(fd);
  return is_sent;
}

static void serve(int socket_fd) {
  struct ipc_handle request;
  set_timeout(socket_fd, SERVER_TIMEOUT_SECONDS);
  bool is_whole = recv(socket_fd, &request, sizeof request, MSG_WAITALL) == sizeof request;
  if (!is_whole || request.secret[0] != own.secret[0] || request.secret[1] != own.secret[1]) {
    return;
  }

  bool is_sent = true;
  for (uint64_t offset = 0; is_sent && offset < request.bytes;) {
    struct chunk *chunk = take_chunk(&request, offset);
    if (!chunk) {
      return;
    }

    is_sent = send_chunk(socket_fd, chunk);
    offset += chunk->bytes;
    chunk_drop(chunk);
  }
}

static int64_t accept_importer(void) {
  if (poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, POLL_MILLISECONDS) != 1) {
    return 0;
  }

  int socket_fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
  if (socket_fd < 0) {
    return POLL_MILLISECONDS * MILLISECONDS;
  }
  serve(socket_fd);
  close(socket_fd);
  return 0;
}

static struct background_thread server = {.name = "gorun-ipc", .tick = accept_importer};

static bool listen_locked(void) {
  /* A container's glibc may be too old to have getrandom. */
  struct ipc_handle made;
  if (syscall(SYS_getrandom, &made, sizeof made, 0) != sizeof made) {
    return false;
  }

  struct sockaddr_un address;
  socklen_t length = address_of(made.socket_id, &address);
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) {
    return false;
  }
  if (bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, SOMAXCONN) != 0) {
    close(fd);
    return false;
  }

  own = (struct ipc_handle){IPC_MAGIC, made.socket_id, .secret = {made.secret[0], made.secret[1]}};
  listener = fd;
  return true;
}

CUresult ipc_server_start(struct ipc_handle *handle) {
  lock_acquire(&server_lock);
  bool is_listening = listener >= 0 || listen_locked();
  if (!is_listening) {
    log_message(LOG_ERROR, "cannot open the socket through which memory is shared: %s", strerror(errno));
  }
  *handle = own;
  lock_release(&server_lock);

  return is_listening && background_start(&server) ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

bool ipc_is_own(const struct ipc_handle *handle) {
  lock_acquire(&server_lock);
  bool is_own = listener >= 0 && handle->socket_id == own.socket_id;
  lock_release(&server_lock);
  return is_own;
}

int ipc_connect(const struct ipc_handle *handle) {
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) {
    return -1;
  }
  set_timeout(fd, IMPORTER_TIMEOUT_SECONDS);

  struct sockaddr_un address;
  socklen_t length = address_of(handle->socket_id, &address);
  bool is_connected = TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, length)) == 0;
  if (!is_connected || TEMP_FAILURE_RETRY(send(fd, handle, sizeof *handle, MSG_NOSIGNAL)) != sizeof *handle) {
    close(fd);
    return -1;
  }
  return fd;
}
