#include "private_dir.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIVATE_DIR_FORMAT "/dev/shm/gorun-%u"
#define PRIVATE_DIR_MODE 0700

const char *private_dir_find(char path[PATH_MAX]) {
  snprintf(path, PATH_MAX, PRIVATE_DIR_FORMAT, (unsigned)geteuid());

  if (mkdir(path, PRIVATE_DIR_MODE) == 0) {
    chmod(path, PRIVATE_DIR_MODE); /* whatever the umask */
  } else if (errno != EEXIST) {
    return strerror(errno);
  }

  /* Anyone can write in /dev/shm, so another user may have taken the name. */
  struct stat status;
  bool is_ours = lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
  return is_ours ? NULL : "it is not a directory of this user's";
}
