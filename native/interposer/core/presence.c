#include "presence.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arithmetic.h"

#define EPOCHS (1LL << 32)

/* The descriptor that holds the lock, and the directory that it was opened on. */
static int held_fd = -1;
static struct stat held_directory;

/* Opens the directory of an absolute path, and gives the first byte of the path's range. Returns -1 on failure. */
static int open_directory(const char *path, off_t *range_start) {
  const char *name = strrchr(path, '/');
  if (!name) {
    return -1;
  }

  uint64_t hash = 0;
  for (const char *next = name; *next; next++) {
    hash = hash_u64(hash ^ (unsigned char)*next);
  }
  *range_start = (off_t)(hash >> 34) * EPOCHS;

  char directory[PATH_MAX] = "";
  memcpy(directory, path, (size_t)(name - path) + 1);
  return open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

void presence_leave(void) {
  /* A program that closes every descriptor may have put a file of its own at our number. */
  struct stat status;
  bool is_open = held_fd >= 0 && fstat(held_fd, &status) == 0;
  if (is_open && status.st_dev == held_directory.st_dev && status.st_ino == held_directory.st_ino) {
    close(held_fd);
  }
  held_fd = -1;
}

void presence_announce(const char *region_path, uint32_t epoch) {
  off_t range_start;
  int fd = open_directory(region_path, &range_start);
  if (fd < 0) {
    return;
  }

  struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = range_start + epoch, .l_len = 1};
  fcntl(fd, F_OFD_SETLK, &lock);

  if (fd != held_fd) {
    presence_leave();
  }
  held_fd = fd;
  fstat(fd, &held_directory);
}

static bool is_locked(int fd, off_t start, off_t length) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
  return length > 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool presence_outside_epoch(const char *region_path, uint32_t epoch) {
  off_t range_start;
  int fd = open_directory(region_path, &range_start);
  if (fd < 0) {
    return false;
  }

  bool found = is_locked(fd, range_start, epoch) || is_locked(fd, range_start + epoch + 1, EPOCHS - epoch - 1);
  close(fd);
  return found;
}
