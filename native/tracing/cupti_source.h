/* Records a GPU's calls and work, through CUPTI. Each function returns null, or the reason for its failure. */
#ifndef GORUN_CUPTI_SOURCE_H
#define GORUN_CUPTI_SOURCE_H

#include <stddef.h>

const char *cupti_load(const char *path);

/* Starts passing CUPTI's records to the recorder. Call it from the thread that runs the steps. */
const char *cupti_start(void);

/* Stops, and waits for the last records. *dropped counts those that CUPTI itself had no room for. */
const char *cupti_stop(size_t *dropped);

#endif
