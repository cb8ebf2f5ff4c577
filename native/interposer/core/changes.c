#include "changes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fork.h"
#include "held_file.h"
#include "identity.h"
#include "lock.h"
#include "private_dir.h"

#define FILE_SUFFIX ".v1.limits"
#define FILE_MODE 0600
#define LOWEST_PRIORITY 2

/* These are written under the lock, and read without it. */
static _Atomic uint64_t serial;
static _Atomic uint64_t memory_bytes;
static _Atomic uint32_t compute_percent;
static _Atomic uint32_t priority_plus_one;

static atomic_bool ceiling_is_lifted;

static struct lock changes_lock = LOCK_INITIALIZER(LOCK_CHANGES);
static struct held_file file;

/* The child's copy of the descriptor would keep the file held after the job has ended. */
static void forget_file(void) {
  held_file_close(&file);
  lock_reset(&changes_lock);
}
AFTER_FORK(forget_file)

struct changes changes_get(void) {
  struct changes changes = {.magic = CHANGES_MAGIC, .job = identity_of_job(), .serial = serial};
  changes.memory_bytes = memory_bytes;
  changes.compute_percent = compute_percent;
  changes.priority_plus_one = priority_plus_one;
  return changes;
}

static bool is_valid(const struct changes *changes) {
  bool is_ours = changes->magic == CHANGES_MAGIC && changes->job == identity_of_job();
  bool is_in_range = changes->compute_percent <= 100 && changes->priority_plus_one <= LOWEST_PRIORITY + 1;
  return is_ours && is_in_range;
}

/* Returns false if the file is spoiled, or older than what this process knows. */
static bool read_locked(void) {
  struct changes changes;
  bool is_whole = pread(file.fd, &changes, sizeof changes, 0) == sizeof changes;
  if (!is_whole || !is_valid(&changes) || changes.serial < serial) {
    return false;
  }

  memory_bytes = changes.memory_bytes;
  compute_percent = changes.compute_percent;
  priority_plus_one = changes.priority_plus_one;
  serial = changes.serial;
  return true;
}

static void write_locked(void) {
  struct changes changes = changes_get();
  (void)!pwrite(file.fd, &changes, sizeof changes, 0); /* the next changes_hold tries again */
}

static bool open_locked(int flags) {
  char dir[PATH_MAX];
  if (private_dir_find(dir) != NULL) {
    return false;
  }

  int length = snprintf(file.path, PATH_MAX, "%s/%016" PRIx64 FILE_SUFFIX, dir, identity_of_job());
  return length < PATH_MAX && held_file_open(&file, flags, FILE_MODE);
}

void changes_read(void) {
  lock_acquire(&changes_lock);
  if (!file.is_open && open_locked(0)) {
    if (held_file_has_other_holder(&file)) {
      read_locked();
    }
    held_file_close(&file);
  }
  lock_release(&changes_lock);
}

static bool take_hold_locked(void) {
  held_file_close(&file);

  char dir[PATH_MAX];
  if (private_dir_find(dir) != NULL) {
    return false;
  }
  held_file_sweep(dir, FILE_SUFFIX);

  if (!open_locked(O_CREAT)) {
    return false;
  }

  struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
  fcntl(file.fd, F_OFD_SETLK, &lock);
  return true;
}

void changes_hold(void) {
  lock_acquire(&changes_lock);
  bool is_held = held_file_is_in_place(&file) || take_hold_locked();
  if (is_held && !read_locked()) {
    write_locked();
  }
  lock_release(&changes_lock);
}

void changes_release(void) {
  lock_acquire(&changes_lock);
  if (held_file_is_in_place(&file) && !held_file_has_other_holder(&file)) {
    unlink(file.path);
  }
  held_file_close(&file);
  lock_release(&changes_lock);
}

struct limits changes_apply(struct limits configured) {
  struct limits limits = configured;

  uint64_t bytes = memory_bytes;
  if (bytes != 0 && configured.memory_bytes != 0) {
    limits.memory_bytes = bytes;
  }

  int percent = (int)compute_percent;
  if (percent != 0 && !config_get()->scheduler_is_disabled) {
    limits.compute_percent = percent < 100 ? percent : 0;
  }
  return limits;
}

int changes_priority(void) {
  int changed = (int)priority_plus_one;
  return changed != 0 ? changed - 1 : config_get()->priority;
}

bool changes_have_priority(void) {
  return config_get()->has_priority || priority_plus_one != 0;
}

bool changes_lift_ceiling(bool is_lifted) {
  return atomic_exchange(&ceiling_is_lifted, is_lifted) != is_lifted;
}

bool changes_allow_burst(void) {
  return config_get()->bursts || ceiling_is_lifted;
}

bool changes_have_any_limit(void) {
  return config_has_any_limit() || compute_percent != 0;
}

/* A job whose compute limit has been removed stays scheduled, so that its use is still measured. */
bool changes_have_share(void) {
  const struct config *config = config_get();
  return config->has_compute_limit || config->bursts || (compute_percent != 0 && !config->scheduler_is_disabled);
}

bool changes_want_scheduling(void) {
  return changes_have_share() || (changes_have_priority() && !config_get()->scheduler_is_disabled);
}
