#include "region.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "log.h"

#define REGION_MAGIC 0x31676572726f67ULL /* "gorreg1" */
#define REGION_BYTES ((off_t)sizeof(struct region_file))

/* A job's processes may run as different users. The directory's permissions say who may join. */
#define REGION_MODE 0666

static int open_or_create(const char *path) {
  int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;
  int fd = open(path, flags | O_CREAT | O_EXCL, REGION_MODE);
  if (fd < 0) {
    return errno == EEXIST ? open(path, flags) : -1;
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

/* Checks and maps the file. Returns null, or a description of the problem. */
static const char *map_file(struct region *region, int fd) {
  struct stat status;
  uint64_t magic = 0;
  if (fstat(fd, &status) != 0 || pread(fd, &magic, sizeof magic, 0) < 0) {
    return strerror(errno);
  }

  bool size_matches = status.st_size == 0 || status.st_size == REGION_BYTES;
  bool magic_matches = magic == 0 || magic == REGION_MAGIC;
  if (!S_ISREG(status.st_mode) || !size_matches || !magic_matches) {
    return "it was not made by this version of the library";
  }

  if (magic == 0 && !allocate_file(fd)) {
    return strerror(errno);
  }

  void *mapping = mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (mapping == MAP_FAILED) {
    return strerror(errno);
  }

  region->fd = fd;
  region->file = mapping;
  region->file->magic = REGION_MAGIC;
  return NULL;
}

bool region_open(struct region *region, const char *path) {
  if (region->file) {
    return true;
  }

  int fd = open_or_create(path);
  const char *problem = fd < 0 ? strerror(errno) : map_file(region, fd);
  if (!problem) {
    return true;
  }

  log_message(LOG_ERROR, "cannot use %s: %s; remove it, or set %s to a writable place", path, problem,
              region->variable);
  if (fd >= 0) {
    close(fd);
  }
  return false;
}

static bool set_slot_lock(const struct region *region, unsigned slot, short type) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
  return fcntl(region->fd, F_SETLK, &lock) == 0;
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
static void occupy_slot(struct region *region, unsigned slot) {
  clear_slot(region, slot);

  uint32_t used = region->file->slots_used;
  while (used <= slot && !atomic_compare_exchange_weak(&region->file->slots_used, &used, slot + 1)) {
    continue;
  }
  region->slot = (int)slot;
}

bool region_join(struct region *region, const char *path) {
  if (!region_open(region, path)) {
    return false;
  }
  if (region->slot != NO_SLOT) {
    return true;
  }

  for (unsigned slot = 0; slot < REGION_SLOTS; slot++) {
    if (set_slot_lock(region, slot, F_WRLCK)) {
      occupy_slot(region, slot);
      return true;
    }

    bool is_taken = errno == EAGAIN || errno == EACCES;
    if (!is_taken) {
      log_message(LOG_ERROR, "cannot lock %s: %s; put it on a local file system", path, strerror(errno));
      return false;
    }
  }

  log_message(LOG_ERROR, "%s already has %d processes, which is the most", path, REGION_SLOTS);
  return false;
}

void region_leave_after_fork(struct region *region) {
  region->slot = NO_SLOT;
}

/* Hashes a UUID with FNV-1a, leaving out the "GPU-" or "MIG-" that only NVML knows. The result is never 0. */
static uint64_t gpu_key(const char *uuid) {
  uint64_t hash = 0xcbf29ce484222325ULL;
  for (const char *next = uuid + strnlen(uuid, strlen("GPU-")); *next; next++) {
    hash = (hash ^ (unsigned char)*next) * 0x100000001b3ULL;
  }
  return hash | 1ULL << 63;
}

struct shared_gpu *region_gpu(const struct region *region, const char *uuid) {
  uint64_t key = gpu_key(uuid);
  for (int gpu = 0; gpu < REGION_GPUS; gpu++) {
    uint64_t occupant = 0;
    if (atomic_compare_exchange_strong(&region->file->gpu_keys[gpu], &occupant, key) || occupant == key) {
      return &region->file->gpus[gpu];
    }
  }

  log_message(LOG_ERROR, "the shared region already has %d GPUs, which is the most", REGION_GPUS);
  return NULL;
}

void region_reap(const struct region *region) {
  for (unsigned slot = 0; slot < region_slots_used(region); slot++) {
    if ((int)slot == region->slot || !slot_has_memory(region, slot)) {
      continue;
    }

    /* The lock is free only if its owner has died. Holding it keeps a new owner out while the slot is cleared. */
    if (set_slot_lock(region, slot, F_WRLCK)) {
      clear_slot(region, slot);
      set_slot_lock(region, slot, F_UNLCK);
    }
  }
}
