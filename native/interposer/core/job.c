#include "job.h"

#include <string.h>

#include "background.h"
#include "clock.h"
#include "config.h"
#include "lock.h"
#include "log.h"
#include "presence.h"
#include "settings.h"

#define CHECK_INTERVAL (250 * MILLISECONDS)
#define MEMBERS_TIMEOUT (3 * SECONDS)
#define MEMBERS_POLL_INTERVAL (5 * MILLISECONDS)

/* This process's own copy of what it has in the region for one GPU. */
struct attachment {
  const char *uuid; /* null if the device is not attached */
  job_gpu_link *link;
  uint64_t memory_bytes;
};

struct region job_region = {.slot = NO_SLOT};

static struct lock job_lock = LOCK_INITIALIZER(LOCK_JOB);
static struct attachment attachments[REGION_GPUS]; /* by device */
static bool is_member;

/* The region's epoch when every member was last found to be in it. No epoch has its first value. */
static _Atomic int64_t complete_epoch = -1;

static const char *region_path(void) {
  return config_get()->region_path;
}

static void before_fork(void) {
  lock_acquire(&job_lock);
}

static void after_fork_in_parent(void) {
  lock_release(&job_lock);
}

static void after_fork_in_child(void) {
  region_leave_after_fork(&job_region);
  presence_leave();
  memset(attachments, 0, sizeof attachments);
  is_member = false;
  lock_release(&job_lock);
}

static void install_fork_handlers(void) {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* Takes the lock, unless the configuration is unusable. */
static bool begin(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (config_get()->is_malformed) {
    return false;
  }

  pthread_once(&once, install_fork_handlers);
  lock_acquire(&job_lock);
  return true;
}

static bool publish_locked(const struct attachment *attachment) {
  struct shared_gpu *shared = region_gpu(&job_region, attachment->uuid);
  if (!shared) {
    return false;
  }

  shared->memory_bytes[job_region.slot] = attachment->memory_bytes;
  *attachment->link = shared;
  return true;
}

/* Maps the file that is at the path now. A member takes a slot there, and shows itself once its figures are in it. */
static bool enter_locked(bool as_member, enum log_level failure_level) {
  const char *problem = region_open(&job_region, region_path(), as_member);
  if (problem) {
    log_message(failure_level, "cannot use %s: %s; remove it, or set " CONFIG_CACHE_VARIABLE " to a writable place",
                region_path(), problem);
    return false;
  }
  if (!as_member) {
    return true;
  }

  for (int device = 0; device < REGION_GPUS; device++) {
    if (attachments[device].uuid) {
      publish_locked(&attachments[device]);
    }
  }
  presence_announce(region_path(), job_region.epoch);
  return true;
}

/* If this fails, the process goes on with the mapping that it has. */
static void repair_locked(void) {
  if (!region_is_in_place(&job_region, region_path()) && enter_locked(is_member, LOG_INFO)) {
    log_message(LOG_INFO, "%s was removed or changed, and has been restored", region_path());
  }
}

static int64_t check_files(void) {
  lock_acquire(&job_lock);
  settings_restore();
  repair_locked();
  lock_release(&job_lock);
  return CHECK_INTERVAL;
}

static struct background_thread checker = {.name = "gorun-job", .tick = check_files};

static void share_settings_locked(void) {
  if (!presence_outside_epoch(region_path(), 0)) {
    settings_save();
  }
}

void job_share_settings(void) {
  if (begin()) {
    share_settings_locked();
    lock_release(&job_lock);
  }
}

static bool join_locked(void) {
  if (is_member) {
    return true;
  }

  /* The settings come first, so that whoever sees a member finds them. */
  share_settings_locked();

  is_member = enter_locked(true, LOG_ERROR);
  if (is_member) {
    background_start(&checker);
  }
  return is_member;
}

bool job_join(void) {
  if (!begin()) {
    return false;
  }

  bool has_joined = join_locked();
  lock_release(&job_lock);
  return has_joined;
}

bool job_attach_gpu(int device, const char *uuid, job_gpu_link *link) {
  if (!begin()) {
    return false;
  }

  struct attachment attachment = {.uuid = uuid, .link = link};
  bool is_attached = join_locked() && publish_locked(&attachment);
  if (is_attached) {
    attachments[device] = attachment;
  }
  lock_release(&job_lock);
  return is_attached;
}

void job_count_memory(int device, int64_t bytes) {
  struct attachment *attachment = &attachments[device];

  lock_acquire(&job_lock);
  attachment->memory_bytes += (uint64_t)bytes;
  struct shared_gpu *shared = *attachment->link;

  /* Others must see an increase before this process reads their slots. A decrease may be late, which saves a fence. */
  if (bytes > 0) {
    shared->memory_bytes[job_region.slot] = attachment->memory_bytes;
  } else {
    atomic_store_explicit(&shared->memory_bytes[job_region.slot], attachment->memory_bytes, memory_order_release);
  }
  lock_release(&job_lock);
}

uint64_t job_own_memory(int device) {
  lock_acquire(&job_lock);
  uint64_t bytes = attachments[device].memory_bytes;
  lock_release(&job_lock);
  return bytes;
}

bool job_shows_every_member(void) {
  return job_region.file->epoch == complete_epoch;
}

static bool check_members(void) {
  lock_acquire(&job_lock);
  repair_locked();
  uint32_t epoch = job_region.epoch;
  bool is_complete = job_region.file->epoch == epoch && !presence_outside_epoch(region_path(), epoch);
  if (is_complete) {
    complete_epoch = epoch;
  }
  lock_release(&job_lock);
  return is_complete;
}

bool job_await_members(void) {
  if (job_shows_every_member()) {
    return true;
  }

  int64_t deadline = now_ns() + MEMBERS_TIMEOUT;
  while (!check_members()) {
    if (now_ns() > deadline) {
      log_message(LOG_ERROR,
                  "%s was removed or changed, and a process of the job has not restored its part, so no memory can be "
                  "given out; resume or end the job's stopped processes",
                  region_path());
      return false;
    }
    sleep_ns(MEMBERS_POLL_INTERVAL);
  }
  return true;
}

struct shared_gpu *job_view_gpu(const char *uuid) {
  if (!begin()) {
    return NULL;
  }

  if (job_region.file) {
    repair_locked();
  }
  bool is_open = job_region.file || enter_locked(false, LOG_ERROR);
  struct shared_gpu *shared = is_open ? region_gpu(&job_region, uuid) : NULL;
  lock_release(&job_lock);
  return shared;
}

void job_reap(void) {
  lock_acquire(&job_lock);
  region_reap(&job_region, region_path());
  lock_release(&job_lock);
}
