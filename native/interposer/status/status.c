#include "status.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../compute/node_dir.h"
#include "../compute/sampler.h"
#include "../core/background.h"
#include "../core/changes.h"
#include "../core/clock.h"
#include "../core/fork.h"
#include "../core/held_file.h"
#include "../core/log.h"
#include "../hami/hami.h"
#include "../memory/ledger.h"
#include "figures.h"

/* This bounds how long a change takes to apply, and how old the figures are. */
#define POLL_INTERVAL (40 * MILLISECONDS)
/* Anyone who can enter the node directory may read the figures. */
#define FILE_MODE 0644

/* Only the thread uses these, until it has stopped. */
static struct status_file status;
static struct held_file file;
static struct changes applied;

static bool create_file(void) {
  char dir[PATH_MAX];
  if (node_dir_find(dir) != NULL) {
    return false;
  }
  held_file_sweep(dir, STATUS_SUFFIX);

  /* PIDs repeat across containers, and a name that a neighbour has taken must not be tried for ever. */
  uint64_t unique = hash_u64((uint64_t)now_ns()) ^ (uint64_t)getpid();
  int length = snprintf(file.path, PATH_MAX, "%s/%016" PRIx64 STATUS_SUFFIX, dir, unique);
  return length < PATH_MAX && held_file_open(&file, O_CREAT | O_EXCL, FILE_MODE);
}

static void publish(int64_t now) {
  figures_update(&status, now);

  if (!held_file_is_in_place(&file)) {
    held_file_close(&file);
    if (!create_file()) {
      return;
    }
  }

  /* The lock is taken each time, because the program drops it if it so much as opens and closes the file. */
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  fcntl(file.fd, F_SETLK, &lock);

  size_t bytes = offsetof(struct status_file, gpus) + status.process.gpu_count * sizeof(struct status_gpu);
  (void)!pwrite(file.fd, &status, bytes, 0); /* the next one tries again */
}

/* Without this, the job's owner would see only an out-of-memory error, in a job that fitted a moment ago. */
static void warn_if_over_limit(const struct gpu *gpu) {
  uint64_t used_bytes = ledger_total(gpu->shared);
  uint64_t limit_bytes = gpu->limits.memory_bytes;
  if (used_bytes > limit_bytes) {
    log_message(LOG_WARNING,
                "`gorun gpu limit` has lowered the job's cap on device %d to %llu MiB; it uses %llu MiB, so new "
                "allocations will be refused",
                gpu->device, limit_bytes / MIB, used_bytes / MIB);
  }
}

static void apply(struct changes changes) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    const struct gpu *gpu = gpu_apply_changes(device);
    if (gpu_has_memory_limit(gpu) && changes.memory_bytes != applied.memory_bytes) {
      warn_if_over_limit(gpu);
    }
  }
  sampler_apply_changes();
}

static int64_t tick(void) {
  int64_t now = now_ns();
  if (status.process.pid != getpid()) {
    figures_begin(&status, now);
  }

  changes_hold();
  struct changes changes = changes_get();
  if (changes.serial != 0 && memcmp(&changes, &applied, sizeof changes) != 0) {
    apply(changes);
    applied = changes;
  }
  status.process.changes_serial = applied.serial;

  publish(now);
  hami_update(&status, now);
  return POLL_INTERVAL;
}

static struct background_thread publisher = {.name = "gorun-status", .tick = tick};

/* A forked child inherits this handler, but not the files. */
static void remove_files(void) {
  if (publisher.owner_pid != getpid() || publisher.in_tick) {
    return;
  }

  if (held_file_is_in_place(&file)) {
    unlink(file.path);
  }
  changes_release();
  hami_leave();
}

static void forget_file(void) {
  held_file_close(&file);
}
AFTER_FORK(forget_file)

void status_start(void) {
  if (publisher.owner_pid == getpid()) {
    return;
  }

  changes_read();       /* before the program's first allocation */
  atexit(remove_files); /* before the thread starts, so that it runs once the thread has stopped */
  background_start(&publisher);
}
