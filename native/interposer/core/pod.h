/* Recognising a container of HAMi's device plugin. It gets a directory of its own, which holds the library, as
 * libvgpu.so, and the cache file. HAMi's monitor ignores the container if anything else is there. */
#ifndef GORUN_POD_H
#define GORUN_POD_H

#include <limits.h>
#include <stdbool.h>

/* Reports whether an absolute cache path is in such a directory. */
bool pod_has_cache(const char *cache_path);

/* Finds the one cache file beside this library, for a process that has lost its variables, as under sshd or sudo. */
bool pod_find_cache(char cache_path[PATH_MAX]);

/* Gives the place of the job's region. It is in /dev/shm, which any user of the container can write, even on a
 * read-only root file system, and which other pods cannot reach. */
void pod_region_path(const char *cache_path, char region_path[PATH_MAX]);

#endif
