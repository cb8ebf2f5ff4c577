#include "link.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

pthread_mutex_t link_lock = PTHREAD_MUTEX_INITIALIZER;

static FILE *connection; /* null until the first message; it buffers only the replies */
static pid_t connected_pid;
static char last_error[256];

void link_unlock(int *unused) {
  pthread_mutex_unlock(&link_lock);
}

static void give_up(const char *action) {
  fprintf(stderr, "gorun's stand-in NCCL cannot %s `gorun predict`: %s\n", action, strerror(errno));
  _exit(1);
}

/* A forked child gets a connection of its own, so that gorun can tell that there are two processes. */
static int connected_socket(void) {
  if (connection && connected_pid == getpid()) {
    return fileno(connection);
  }

  const char *path = getenv("GORUN_PREDICT_SOCKET");
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path ? path : "");

  int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0 || connect(descriptor, (struct sockaddr *)&address, sizeof address) != 0) {
    give_up("connect to");
  }

  connection = fdopen(descriptor, "r");
  if (!connection) {
    give_up("connect to");
  }

  connected_pid = getpid();
  return descriptor;
}

static void send_all(const char *bytes, size_t length) {
  int descriptor = connected_socket();

  while (length > 0) {
    ssize_t sent = send(descriptor, bytes, length, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) {
      give_up("write to");
    }

    if (sent > 0) {
      bytes += sent;
      length -= sent;
    }
  }
}

void link_tell(const char *format, ...) {
  char *line;

  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&line, format, arguments);
  va_end(arguments);

  if (length < 0) {
    give_up("write to");
  }

  line[length] = '\n';
  send_all(line, length + 1);
  free(line);
}

const char *link_reply(void) {
  static char *reply;
  static size_t capacity;

  errno = ECONNRESET; /* the end of the input sets none */
  while (getline(&reply, &capacity, connection) < 0) {
    if (errno != EINTR) {
      give_up("read from");
    }

    clearerr(connection);
    errno = ECONNRESET;
  }

  reply[strcspn(reply, "\n")] = '\0';
  return reply;
}

void link_await_end(void) {
  fflush(NULL);
  link_tell("finished");

  for (;;) {
    link_reply();
  }
}

enum nccl_result link_refuse(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(last_error, sizeof last_error, format, arguments);
  va_end(arguments);

  link_tell("refuse %s", last_error);
  return NCCL_INVALID_USAGE;
}

const char *link_last_error(void) {
  return last_error;
}

/* The rest are for gorun's hook in Python. */

EXPORT void gorun_predict_await_end(void) {
  HOLD_LOCK();
  link_await_end();
}

EXPORT void gorun_predict_tell(const char *line) {
  HOLD_LOCK();
  link_tell("%s", line);
}
