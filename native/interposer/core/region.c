#include "region.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arithmetic.h"
#include "clock.h"
#include "log.h"
#include "truncation.h"

#define REGION_MAGIC 0x31676572726f67ULL /* "gorreg1" */
#define REGION_BYTES ((off_t)sizeof(struct region_file))

/* A job's processes may run as different users. The directory's permissions say who may join. */
#define REGION_MODE 0666

#define OPEN_FLAGS (O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

static int open_or_create(const char *path) {
  int fd = open(path, OPEN_FLAGS | O_CREAT | O_EXCL, REGION_MODE);
  if (fd < 0) {
    return errno == EEXIST ? open(path, OPEN_FLAGS) : -1;
  }

  fchmod(fd, REGION_MODE); /* whatever the umask */
  return fd;
}

/* Gives a new file its size, and reserves its blocks so that a full disk is an error now and not a SIGBUS later.
 * posix_fallocate is unsafe here: its fallback writes zeroes over what a faster process has stored. */
static bool allocate_file(int fd) {
  if (ftruncate(fd, REGION_BYTES) != 0) {
    return false;
  }
  return fallocate(fd, 0, 0, REGION_BYTES) == 0 || errno != ENOSPC;
}

static bool is_same_file(const struct region *region, const struct stat *status) {
  return status->st_dev == region->device && status->st_ino == region->inode;
}

/* Opens the path once more, with locks of its own. Returns -1 if it no longer leads to the region's file. */
static int reopen(const struct region *region, const char *path) {
  struct stat status;
  int fd = open(path, OPEN_FLAGS);
  if (fd >= 0 && (fstat(fd, &status) != 0 || !is_same_file(region, &status))) {
    close(fd);
    errno = ESTALE;
    return -1;
  }
  return fd;
}

/* A file that this process has used is known to be the job's, whatever has been written over it. */
static void remove_if_overwritten(const struct region *region, const char *path) {
  int fd = region->file ? reopen(region, path) : -1;
  if (fd < 0) {
    return;
  }

  uint64_t magic = 0;
  bool is_foreign = pread(fd, &magic, sizeof magic, 0) > 0 && magic != 0 && magic != REGION_MAGIC;
  if (is_foreign || lseek(fd, 0, SEEK_END) > REGION_BYTES) {
    unlink(path);
  }
  close(fd);
}

/* Checks the file, and gives it its full size. Returns null, or a description of the problem. */
static const char *prepare_file(struct region *region, int fd) {
  struct stat status;
  uint64_t magic = 0;
  if (fstat(fd, &status) != 0 || pread(fd, &magic, sizeof magic, 0) < 0) {
    return strerror(errno);
  }

  bool is_cut_short = magic == REGION_MAGIC && status.st_size > 0 && status.st_size < REGION_BYTES;
  bool size_matches = status.st_size == 0 || status.st_size == REGION_BYTES || is_cut_short;
  bool magic_matches = magic == 0 || magic == REGION_MAGIC;
  if (!S_ISREG(status.st_mode) || !size_matches || !magic_matches) {
    return "it was not made by this version of the library";
  }

  uint32_t no_epoch = 0;
  if (is_cut_short && pwrite(fd, &no_epoch, sizeof no_epoch, offsetof(struct region_file, epoch)) < 0) {
    return strerror(errno);
  }
  if ((magic == 0 || is_cut_short) && !allocate_file(fd)) {
    return strerror(errno);
  }

  region->device = status.st_dev;
  region->inode = status.st_ino;
  return NULL;
}

static bool set_slot_lock(int fd, unsigned slot, short type) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
  return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

/* Locks the first free slot through fd, and maps fd so that the lock outlives it. */
static const char *lock_free_slot(struct region *region, int fd) {
  unsigned slot = 0;
  for (; slot < REGION_SLOTS && !set_slot_lock(fd, slot, F_WRLCK); slot++) {
    if (errno != EAGAIN && errno != EACCES) {
      return "its file system has no locks";
    }
  }
  if (slot == REGION_SLOTS) {
    return "the job already has the most processes that it can";
  }

  void *mapping = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
  if (mapping == MAP_FAILED) {
    return strerror(errno);
  }
  madvise(mapping, 1, MADV_DONTFORK);

  region->slot_lock = mapping;
  region->slot = (int)slot;
  return NULL;
}

static const char *take_slot(struct region *region, const char *path) {
  int fd = reopen(region, path);
  if (fd < 0) {
    return strerror(errno);
  }

  const char *problem = lock_free_slot(region, fd);
  close(fd);
  return problem;
}

/* Maps the file at the region's address, where other threads may be reading. */
static const char *map_file(struct region *region, int fd) {
  int flags = region->file ? MAP_SHARED | MAP_FIXED : MAP_SHARED;
  void *mapping = mmap(region->file, REGION_BYTES, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (mapping == MAP_FAILED) {
    return strerror(errno);
  }

  if (!region->file) {
    truncation_guard(mapping, REGION_BYTES);
    region->file = mapping;
  }
  return NULL;
}

/* Returns the file's epoch, and chooses one if it has none. */
static uint32_t claim_epoch(struct region_file *file) {
  uint32_t chosen = (uint32_t)(hash_u64((uint64_t)now_ns()) >> 32) | 1;
  uint32_t found = 0;

  file->magic = REGION_MAGIC;
  return atomic_compare_exchange_strong(&file->epoch, &found, chosen) ? chosen : found;
}

static bool slot_has_memory(const struct region *region, unsigned slot) {
  int gpus = region_gpus_used(region);
  for (int gpu = 0; gpu < gpus; gpu++) {
    if (region->file->gpus[gpu].memory_bytes[slot] != 0) {
      return true;
    }
  }
  return false;
}

static void clear_slot(const struct region *region, unsigned slot) {
  int gpus = region_gpus_used(region);
  for (int gpu = 0; gpu < gpus; gpu++) {
    region->file->gpus[gpu].memory_bytes[slot] = 0;
  }
}

/* Makes a slot that this process has just locked its own, and visible to readers. */
static void occupy_slot(const struct region *region, unsigned slot) {
  clear_slot(region, slot);

  uint32_t used = region->file->slots_used;
  while (used <= slot && !atomic_compare_exchange_weak(&region->file->slots_used, &used, slot + 1)) {
    continue;
  }
}

/* Makes the region use the file that `next` describes, and the slot that it has taken there. */
static const char *move_to(struct region *region, const struct region *next, int fd) {
  /* Processes that still use the old file are told that it no longer shows everyone. */
  if (region->file && (region->device != next->device || region->inode != next->inode)) {
    region->file->epoch = 0;
  }

  const char *problem = map_file(region, fd);
  void *unused_lock = problem ? next->slot_lock : region->slot_lock;
  if (unused_lock) {
    munmap(unused_lock, 1);
  }
  if (problem) {
    return problem;
  }

  region->device = next->device;
  region->inode = next->inode;
  region->epoch = claim_epoch(region->file);
  region->slot_lock = next->slot_lock;
  region->slot = next->slot;
  if (region->slot != NO_SLOT) {
    occupy_slot(region, (unsigned)region->slot);
  }
  return NULL;
}

const char *region_open(struct region *region, const char *path, bool takes_slot) {
  remove_if_overwritten(region, path);
  int fd = open_or_create(path);
  if (fd < 0) {
    return strerror(errno);
  }

  struct region next = {.slot = NO_SLOT};
  const char *problem = prepare_file(&next, fd);
  if (!problem && takes_slot) {
    problem = take_slot(&next, path);
  }
  if (!problem) {
    problem = move_to(region, &next, fd);
  }
  close(fd);
  return problem;
}

bool region_is_in_place(const struct region *region, const char *path) {
  /* A process that has given up its rights may be unable to look. */
  struct stat status;
  if (lstat(path, &status) != 0) {
    return errno != ENOENT && region->file->epoch == region->epoch;
  }
  return is_same_file(region, &status) && status.st_size == REGION_BYTES && region->file->epoch == region->epoch;
}

void region_leave_after_fork(struct region *region) {
  region->slot = NO_SLOT;
  region->slot_lock = NULL;
}

/* Hashes a UUID with FNV-1a, leaving out the "GPU-" or "MIG-" that only NVML knows. The result is never 0. */
uint64_t region_gpu_key(const char *uuid) {
  uint64_t hash = 0xcbf29ce484222325ULL;
  for (const char *next = uuid + strnlen(uuid, strlen("GPU-")); *next; next++) {
    hash = (hash ^ (unsigned char)*next) * 0x100000001b3ULL;
  }
  return hash | 1ULL << 63;
}

struct shared_gpu *region_gpu(const struct region *region, const char *uuid) {
  uint64_t key = region_gpu_key(uuid);
  for (int gpu = 0; gpu < REGION_GPUS; gpu++) {
    uint64_t occupant = 0;
    if (atomic_compare_exchange_strong(&region->file->gpu_keys[gpu], &occupant, key) || occupant == key) {
      return &region->file->gpus[gpu];
    }
  }

  log_message(LOG_ERROR, "the shared region already has %d GPUs, which is the most", REGION_GPUS);
  return NULL;
}

void region_reap(const struct region *region, const char *path) {
  int fd = -1;
  for (unsigned slot = 0; slot < region_slots_used(region); slot++) {
    if ((int)slot == region->slot || !slot_has_memory(region, slot)) {
      continue;
    }

    if (fd < 0) {
      fd = reopen(region, path);
    }
    if (fd < 0) {
      return;
    }

    /* The lock is free only if its owner has died. Holding it keeps a new owner out while the slot is cleared. */
    if (set_slot_lock(fd, slot, F_WRLCK)) {
      clear_slot(region, slot);
      set_slot_lock(fd, slot, F_UNLCK);
    }
  }

  if (fd >= 0) {
    close(fd);
  }
}
