#include "table.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../core/clock.h"
#include "node_dir.h"

#define CHECK_INTERVAL (250 * MILLISECONDS)

/* Tenants run as different users. The directory's permissions say who may join. */
#define TABLE_MODE 0666

static int open_or_create(const char *path) {
  int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
  int fd = open(path, flags | O_CREAT | O_EXCL, TABLE_MODE);
  if (fd < 0) {
    return errno == EEXIST ? open(path, flags) : -1;
  }

  fchmod(fd, TABLE_MODE); /* whatever the umask */
  return fd;
}

static off_t offset_of_row(int index) {
  return (off_t)(offsetof(struct table_file, rows) + (size_t)index * sizeof(struct row));
}

/* Takes the lowest free row, and returns its index, or -1. */
static int lock_free_row(int fd) {
  for (int index = 0; index < TABLE_MAX_ROWS; index++) {
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = index, .l_len = 1};
    if (fcntl(fd, F_OFD_SETLK, &lock) == 0) {
      return index;
    }
  }
  return -1;
}

/* Cuts off the rows of processes that have gone, if no later row is in use, so that reading the table stays cheap. */
static void drop_rows_after(int fd, int index) {
  struct flock later = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = index + 1};
  if (fcntl(fd, F_OFD_GETLK, &later) == 0 && later.l_type == F_UNLCK) {
    (void)!ftruncate(fd, offset_of_row(index + 1));
  }
}

/* A write past `ulimit -f` would kill the program with SIGXFSZ. */
static bool file_size_limit_allows_table(void) {
  struct rlimit limit;
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= sizeof(struct table_file);
}

static const char *take_row(struct table *table, int fd) {
  if (!file_size_limit_allows_table()) {
    return "`ulimit -f` is too low";
  }

  table->own_index = lock_free_row(fd);
  if (table->own_index < 0) {
    return "it has no free row, or its file system has no locks";
  }
  drop_rows_after(fd, table->own_index);
  return NULL;
}

static const char *attach(struct table *table, int fd, bool needs_row) {
  struct stat status;
  if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1) {
    return "it is not a regular file with one name";
  }

  table->own_index = -1;
  const char *problem = needs_row ? take_row(table, fd) : NULL;
  if (problem) {
    return problem;
  }

  void *header = mmap(NULL, sizeof(struct table_header), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (header == MAP_FAILED) {
    return strerror(errno);
  }
  madvise(header, sizeof(struct table_header), MADV_DONTFORK); /* a child's mapping would keep the row locked */

  table->futex = header;
  table->fd = fd;
  table->device = status.st_dev;
  table->inode = status.st_ino;
  table->is_open = true;
  return NULL;
}

static const char *open_table(struct table *table, const char *uuid, bool needs_row) {
  const char *problem = node_dir_find(table->path);
  if (problem) {
    return problem;
  }

  size_t length = strlen(table->path);
  if ((size_t)snprintf(table->path + length, PATH_MAX - length, "/%s.v1.table", uuid) >= PATH_MAX - length) {
    return strerror(ENAMETOOLONG);
  }

  if (!table->copy) {
    table->copy = calloc(1, sizeof *table->copy);
  }
  int fd = table->copy ? open_or_create(table->path) : -1;
  if (fd < 0) {
    return strerror(errno);
  }

  problem = attach(table, fd, needs_row);
  if (problem) {
    close(fd);
  }
  return problem;
}

const char *table_open(struct table *table, const char *uuid) {
  return open_table(table, uuid, true);
}

const char *table_open_as_reader(struct table *table, const char *uuid) {
  return open_table(table, uuid, false);
}

static bool is_our_file(const struct table *table, const struct stat *status) {
  return status->st_dev == table->device && status->st_ino == table->inode;
}

/* A program that closes every descriptor may have put a file of its own at our number, which must not be touched. */
static bool fd_is_ours(const struct table *table) {
  struct stat status;
  return table->is_open && fstat(table->fd, &status) == 0 && is_our_file(table, &status);
}

static bool is_in_place(const struct table *table) {
  struct stat status;
  return fd_is_ours(table) && lstat(table->path, &status) == 0 && is_our_file(table, &status);
}

static void close_table(struct table *table) {
  if (fd_is_ours(table)) {
    close(table->fd);
  }
  if (table->futex) {
    munmap(table->futex, sizeof(struct table_header));
  }
  table->futex = NULL;
  table->is_open = false;
  table->rows_read = 0;
}

bool table_needs_opening(struct table *table, int64_t *checked_at, int64_t now) {
  if (*checked_at != 0 && now - *checked_at < CHECK_INTERVAL) {
    return false;
  }

  *checked_at = now;
  if (is_in_place(table)) {
    return false;
  }

  close_table(table);
  return true;
}

/* The mapping was not inherited, and its address may be in use again. */
void table_close_inherited(struct table *table) {
  table->futex = NULL;
  close_table(table);
}

bool table_row_is_owned(const struct table *table, int index) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = index, .l_len = 1};
  return table->is_open && fcntl(table->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void table_read(struct table *table) {
  if (!table->is_open) {
    return;
  }

  ssize_t row_bytes = pread(table->fd, table->copy, sizeof *table->copy, 0) - offset_of_row(0);
  table->rows_read = row_bytes > 0 ? (int)((size_t)row_bytes / sizeof(struct row)) : 0;
}

struct table_view table_view_of(const struct table *table) {
  if (!table->is_open) {
    return (struct table_view){.own_index = -1};
  }
  return (struct table_view){.rows = table->copy->rows, .count = table->rows_read, .own_index = table->own_index};
}

/* A failed write costs only fairness, and the next one tries again. */
static void write_at(const struct table *table, const void *data, size_t bytes, off_t offset) {
  if (fd_is_ours(table)) {
    (void)!pwrite(table->fd, data, bytes, offset);
  }
}

void table_write_row(struct table *table, const struct row *row) {
  write_at(table, row, sizeof *row, offset_of_row(table->own_index));
}

void table_wake(struct table *table, int64_t now) {
  if (!table->is_open) {
    return;
  }

  uint32_t generation = (uint32_t)now;
  write_at(table, &generation, sizeof generation, offsetof(struct table_header, generation));
  syscall(SYS_futex, table->futex, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

struct table_ticket table_ticket_of(const struct table *table) {
  if (!table->is_open) {
    return (struct table_ticket){0};
  }
  return (struct table_ticket){.futex = table->futex, .generation = table->copy->header.generation};
}

void table_wait(struct table_ticket ticket, int64_t timeout_ns) {
  struct timespec timeout = {.tv_sec = timeout_ns / SECONDS, .tv_nsec = timeout_ns % SECONDS};
  long result = syscall(SYS_futex, ticket.futex, FUTEX_WAIT, ticket.generation, &timeout, NULL, 0);

  /* The file has been truncated or closed. */
  if (result != 0 && errno != EAGAIN && errno != ETIMEDOUT && errno != EINTR) {
    sleep_ns(timeout_ns);
  }
}
