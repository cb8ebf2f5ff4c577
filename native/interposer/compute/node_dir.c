#include "node_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../core/config.h"
#include "../core/private_dir.h"

#define HAMI_LOCK_DIR "/tmp/vgpulock"
#define SYSTEM_DIR "/run/gorun"

#ifndef STATX_ATTR_MOUNT_ROOT
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

/* The library is preloaded into containers whose glibc may be too old to have statx. */
static bool read_status(const char *path, struct statx *status) {
  return syscall(SYS_statx, AT_FDCWD, path, 0, 0, status) == 0;
}

/* HAMi's own library makes this directory on any host, so that it exists is not enough. */
static bool hami_lock_dir_is_mounted(void) {
  struct statx dir;
  struct statx parent;
  if (!read_status(HAMI_LOCK_DIR, &dir) || !read_status(HAMI_LOCK_DIR "/..", &parent)) {
    return false;
  }

  bool is_other_file_system = dir.stx_dev_major != parent.stx_dev_major || dir.stx_dev_minor != parent.stx_dev_minor;
  return is_other_file_system || (dir.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

/* Makes the directory with exactly this mode, unless it exists. */
static const char *make_dir(const char *path, mode_t mode) {
  if (mkdir(path, mode) != 0) {
    return errno == EEXIST ? NULL : strerror(errno);
  }

  chmod(path, mode); /* whatever the umask */
  return NULL;
}

const char *node_dir_find(char path[PATH_MAX]) {
  if (config_get()->node_dir[0] != '\0') {
    strcpy(path, config_get()->node_dir);
    return NULL;
  }

  if (hami_lock_dir_is_mounted()) {
    strcpy(path, HAMI_LOCK_DIR "/gorun");
    return make_dir(path, 0777); /* containers run as different users */
  }

  if (access(SYSTEM_DIR "/", X_OK) == 0) {
    strcpy(path, SYSTEM_DIR);
    return NULL;
  }

  return private_dir_find(path);
}
