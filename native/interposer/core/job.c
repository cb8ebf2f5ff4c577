#include "job.h"

#include "config.h"
#include "lock.h"

struct region job_region = REGION_INITIALIZER(CONFIG_CACHE_VARIABLE);

/* Serialises the region's calls, since record locks do not exclude this process's own threads. */
static struct lock job_lock = LOCK_INITIALIZER(LOCK_JOB);

static void before_fork(void) {
  lock_acquire(&job_lock);
}

static void after_fork_in_parent(void) {
  lock_release(&job_lock);
}

static void after_fork_in_child(void) {
  region_leave_after_fork(&job_region);
  lock_release(&job_lock);
}

static void install_fork_handlers(void) {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* Calls region_open or region_join for the job's region. */
static bool enter_region(bool (*enter)(struct region *, const char *)) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (config_get()->is_malformed) {
    return false;
  }
  pthread_once(&once, install_fork_handlers);

  lock_acquire(&job_lock);
  bool entered = enter(&job_region, config_get()->region_path);
  lock_release(&job_lock);
  return entered;
}

bool job_join(void) {
  return enter_region(region_join);
}

struct shared_gpu *job_view_gpu(const char *uuid) {
  return enter_region(region_open) ? region_gpu(&job_region, uuid) : NULL;
}

void job_reap(void) {
  lock_acquire(&job_lock);
  region_reap(&job_region);
  lock_release(&job_lock);
}
