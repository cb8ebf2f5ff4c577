/* Telling jobs apart. */
#ifndef GORUN_IDENTITY_H
#define GORUN_IDENTITY_H

#include <stdint.h>

/* Returns GORUN_JOB_NAME, or else the program's name. */
const char *identity_name(void);

/* Returns a hash of the cache file's place, which is the same for the processes that share the file. */
uint64_t identity_of_cache(void);

/* Returns the job's ID in `gorun gpu`. It never changes. */
uint64_t identity_of_job(void);

#endif
