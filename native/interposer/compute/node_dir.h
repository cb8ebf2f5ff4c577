/* The node directory, where the tenants of this machine's GPUs meet. internal/tenants finds it by the same rules. */
#ifndef GORUN_NODE_DIR_H
#define GORUN_NODE_DIR_H

#include <limits.h>

/* Finds the directory, and makes it if it is missing. It is the first of:
 *
 *   1. $GORUN_GPU_CLOCK_DIR
 *   2. /tmp/vgpulock/gorun, if /tmp/vgpulock is a mount: the one directory that HAMi gives to every container
 *   3. /run/gorun, if an administrator has made it
 *   4. /dev/shm/gorun-UID, which is private to the user
 *
 * Returns null, or a description of why the directory that it has put in path is unusable. */
const char *node_dir_find(char path[PATH_MAX]);

#endif
