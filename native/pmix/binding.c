#include "binding.h"

#include <dlfcn.h>
#include <unistd.h>

/* These are in upcalls.go. Only their addresses are needed here, except for the last two. */
extern int pmixConnected(), pmixFinalized(), pmixAbort(), pmixFence(), pmixDirectModex(), pmixPublish(), pmixLookup(),
    pmixUnpublish(), pmixSpawn(), pmixConnect(), pmixGroup();
extern void pmixLog();
extern void pmixCommitted(int status, char *data, size_t size, uintptr_t rank);
extern void pmixRelease(uintptr_t memory);

typedef void (*release_function)(void *);

static struct {
  const char *(*PMIx_Get_version)(void);
  const char *(*PMIx_Error_string)(int);
  int (*PMIx_server_init)(pmix_server_module_t *, pmix_info_t *, size_t);
  int (*PMIx_server_finalize)(void);
  int (*PMIx_generate_regex)(const char *, char **);
  int (*PMIx_generate_ppn)(const char *, char **);
  int (*PMIx_server_register_nspace)(const char *, int, pmix_info_t *, size_t, void *, void *);
  int (*PMIx_server_register_client)(const pmix_proc_t *, uid_t, gid_t, void *, void *, void *);
  int (*PMIx_server_setup_fork)(const pmix_proc_t *, char ***);
  int (*PMIx_server_dmodex_request)(const pmix_proc_t *, void (*)(int, char *, size_t, void *), void *);
} library;

#define FIND(name) (library.name = dlsym(handle, #name))

const char *server_load(const char *path) {
  /* The library's own plugins need its symbols. */
  void *handle = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  if (!handle) {
    return dlerror();
  }

  int is_complete = FIND(PMIx_Get_version) && FIND(PMIx_Error_string) && FIND(PMIx_server_init) &&
                    FIND(PMIx_server_finalize) && FIND(PMIx_generate_regex) && FIND(PMIx_generate_ppn) &&
                    FIND(PMIx_server_register_nspace) && FIND(PMIx_server_register_client) &&
                    FIND(PMIx_server_setup_fork) && FIND(PMIx_server_dmodex_request);
  return is_complete ? NULL : dlerror();
}

const char *server_version(void) {
  return library.PMIx_Get_version();
}

const char *server_status_text(int status) {
  return library.PMIx_Error_string(status);
}

/* If this exists at all, the library removes the files that a rank has registered, such as its shared memory, when the
 * rank goes. It passes on only the other requests. */
static int refuse_job_control(void) {
  return PMIX_ERR_NOT_SUPPORTED;
}

int server_init(pmix_info_t *infos, size_t count) {
  static pmix_server_module_t host = {
      .client_connected = pmixConnected,
      .client_finalized = pmixFinalized,
      .abort = pmixAbort,
      .fence_nb = pmixFence,
      .direct_modex = pmixDirectModex,
      .publish = pmixPublish,
      .lookup = pmixLookup,
      .unpublish = pmixUnpublish,
      .spawn = pmixSpawn,
      .connect = pmixConnect,
      .disconnect = pmixConnect, /* within one job, both are only barriers */
      .log = pmixLog,
      .job_control = refuse_job_control,
      .group = pmixGroup,
  };
  return library.PMIx_server_init(&host, infos, count);
}

int server_register_job(const char *nspace, int local_ranks, pmix_info_t *infos, size_t count) {
  return library.PMIx_server_register_nspace(nspace, local_ranks, infos, count, NULL, NULL);
}

int server_register_rank(const pmix_proc_t *proc) {
  return library.PMIx_server_register_client(proc, geteuid(), getegid(), NULL, NULL, NULL);
}

int server_finalize(void) {
  return library.PMIx_server_finalize();
}

int server_encode_hosts(const char *hosts, char **encoded) {
  return library.PMIx_generate_regex(hosts, encoded);
}

int server_encode_ranks(const char *ranks, char **encoded) {
  return library.PMIx_generate_ppn(ranks, encoded);
}

int server_rank_environment(const pmix_proc_t *proc, char ***environment) {
  return library.PMIx_server_setup_fork(proc, environment);
}

static void committed(int status, char *data, size_t size, void *rank) {
  pmixCommitted(status, data, size, (uintptr_t)rank);
}

int server_request_committed(const pmix_proc_t *proc) {
  return library.PMIx_server_dmodex_request(proc, committed, (void *)(uintptr_t)proc->rank);
}

static void release(void *memory) {
  pmixRelease((uintptr_t)memory);
}

void reply_status(void *callback, void *context, int status) {
  void (*reply)(int, void *) = callback;
  reply(status, context);
}

void reply_data(void *callback, void *context, int status, char *data, size_t size, uintptr_t memory) {
  void (*reply)(int, const char *, size_t, void *, release_function, void *) = callback;
  reply(status, data, size, context, release, (void *)memory);
}

void reply_infos(void *callback, void *context, int status, pmix_info_t *infos, size_t count, uintptr_t memory) {
  void (*reply)(int, pmix_info_t *, size_t, void *, release_function, void *) = callback;
  reply(status, infos, count, context, release, (void *)memory);
}

void reply_lookup(void *callback, void *context, int status, pmix_pdata_t *found, size_t count) {
  void (*reply)(int, pmix_pdata_t *, size_t, void *) = callback;
  reply(status, found, count, context);
}
