/* Loads OpenPMIx, and makes the calls through function pointers that Go cannot make itself. */
#ifndef GORUN_PMIX_BINDING_H
#define GORUN_PMIX_BINDING_H

#include "abi.h"

/* Returns null, or the reason why the library cannot be used. */
const char *server_load(const char *path);

const char *server_version(void);
const char *server_status_text(int status);

/* Each of these returns a status, once its work is done. The library copies the arguments. */
int server_init(pmix_info_t *infos, size_t count);
int server_register_job(const char *nspace, int local_ranks, pmix_info_t *infos, size_t count);
int server_register_rank(const pmix_proc_t *proc);
int server_finalize(void);

/* These allocate their results, which last as long as the process. */
int server_encode_hosts(const char *hosts, char **encoded);
int server_encode_ranks(const char *ranks, char **encoded);
int server_rank_environment(const pmix_proc_t *proc, char ***environment);

/* Asks for what a local rank commits. The library then calls pmixCommitted with the rank. */
int server_request_committed(const pmix_proc_t *proc);

/* Each of these answers one of the library's calls, whose callback and context it takes. With `memory`, the library
 * goes on using the answer until it passes that handle to pmixRelease. */
void reply_status(void *callback, void *context, int status);
void reply_data(void *callback, void *context, int status, char *data, size_t size, uintptr_t memory);
void reply_infos(void *callback, void *context, int status, pmix_info_t *infos, size_t count, uintptr_t memory);
void reply_lookup(void *callback, void *context, int status, pmix_pdata_t *found, size_t count);

#endif
