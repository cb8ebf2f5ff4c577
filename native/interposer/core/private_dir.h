/* /dev/shm/gorun-UID, the directory that only this user and root can enter. Each pod has a /dev/shm of its own, so
 * other pods cannot reach it either, even if they run as the same user. */
#ifndef GORUN_PRIVATE_DIR_H
#define GORUN_PRIVATE_DIR_H

#include <limits.h>

/* Finds the directory, and makes it if it is missing. Returns null, or a description of why the directory that it has
 * put in path is unusable. */
const char *private_dir_find(char path[PATH_MAX]);

#endif
