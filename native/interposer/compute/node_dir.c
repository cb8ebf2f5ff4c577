#include "node_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../core/config.h"

#define HAMI_LOCK_DIR "/tmp/vgpulock"
#define SYSTEM_DIR "/run/gorun"
#define PRIVATE_DIR_FORMAT "/dev/shm/gorun-%u"

/* HAMi's own library makes this directory on any host, so that it exists is not enough. */
static bool hami_lock_dir_is_mounted(void) {
  struct statx dir;
  struct statx parent;
  if (statx(AT_FDCWD, HAMI_LOCK_DIR, 0, 0, &dir) != 0 || statx(AT_FDCWD, HAMI_LOCK_DIR "/..", 0, 0, &parent) != 0) {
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

/* Anyone can write in /dev/shm, so another user may have taken the name. */
static const char *make_private_dir(const char *path) {
  const char *problem = make_dir(path, 0700);
  if (problem) {
    return problem;
  }

  struct stat status;
  bool is_ours = lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
  return is_ours ? NULL : "it is not a directory of this user's";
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

  snprintf(path, PATH_MAX, PRIVATE_DIR_FORMAT, (unsigned)geteuid());
  return make_private_dir(path);
}
