/* Standing in for HAMi's libvgpu.so in a container of its device plugin (core/pod.h). The figures of the status thread
 * are copied to the file that HAMi's monitor reads, and the monitor's answer is applied. The memory limit never depends
 * on that file. Outside such a container, these do nothing.
 *
 * Only the status thread calls these, until it has stopped. */
#ifndef GORUN_HAMI_H
#define GORUN_HAMI_H

#include "../status/figures.h"

/* Call it at least twice a second. */
void hami_update(const struct status_file *status, int64_t now);

/* Takes this process's figures out of the file, as it exits. */
void hami_leave(void);

#endif
