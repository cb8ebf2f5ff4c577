#include "held_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

static bool open_file(struct held_file *file, int flags, mode_t mode, bool must_be_own) {
  int fd = open(file->path, O_RDWR | OPEN_FLAGS | flags, mode);
  if (fd < 0) {
    return false;
  }

  struct stat status;
  bool is_plain = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1;
  if (!is_plain || (must_be_own && status.st_uid != geteuid())) {
    close(fd);
    errno = EPERM;
    return false;
  }
  fchmod(fd, mode); /* whatever the umask */

  file->fd = fd;
  file->device = status.st_dev;
  file->inode = status.st_ino;
  file->is_open = true;
  return true;
}

bool held_file_open(struct held_file *file, int flags, mode_t mode) {
  return open_file(file, flags, mode, true);
}

bool held_file_open_shared(struct held_file *file) {
  return open_file(file, O_CREAT, 0666, false);
}

static bool is_same_file(const struct held_file *file, const struct stat *status) {
  return status->st_dev == file->device && status->st_ino == file->inode;
}

/* A program that closes every descriptor may have put a file of its own at our number, which must not be touched. */
static bool fd_is_ours(const struct held_file *file) {
  struct stat status;
  return file->is_open && fstat(file->fd, &status) == 0 && is_same_file(file, &status);
}

bool held_file_is_in_place(const struct held_file *file) {
  struct stat status;
  return fd_is_ours(file) && lstat(file->path, &status) == 0 && is_same_file(file, &status);
}

static bool is_unlocked(int fd) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

bool held_file_has_other_holder(const struct held_file *file) {
  return !is_unlocked(file->fd);
}

void held_file_close(struct held_file *file) {
  if (fd_is_ours(file)) {
    close(file->fd);
  }
  file->is_open = false;
}

static bool ends_with(const char *text, const char *suffix) {
  size_t length = strlen(text);
  return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

/* This may catch a file between its creation and its lock. Its holder then finds it gone, and makes it again. */
static void remove_unless_held(int dir_fd, const char *name) {
  int fd = openat(dir_fd, name, O_RDONLY | OPEN_FLAGS);
  if (fd < 0) {
    return;
  }

  if (is_unlocked(fd)) {
    unlinkat(dir_fd, name, 0);
  }
  close(fd);
}

void held_file_sweep(const char *dir, const char *suffix) {
  DIR *entries = opendir(dir);
  if (!entries) {
    return;
  }

  for (struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
    if (ends_with(entry->d_name, suffix)) {
      remove_unless_held(dirfd(entries), entry->d_name);
    }
  }
  closedir(entries);
}
