#include "region.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "settings.h"

#define REGION_MAGIC 0x31676572726f67ULL /* "gorreg1" */

static int open_or_create(const char *path) {
  int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;
  int fd = open(path, flags | O_CREAT | O_EXCL, 0666);
  if (fd < 0) {
    return errno == EEXIST ? open(path, flags) : -1;
  }
  fchmod(fd, 0666); /* a job's processes may run as different users; its directory says who may join */
  return fd;
}

/* Returns null, or what is wrong. */
static const char *map(struct region *region, int fd) {
  struct stat status;
  uint64_t magic = 0;
  if (fstat(fd, &status) || pread(fd, &magic, sizeof magic, 0) < 0) {
    return strerror(errno);
  }
  if (!S_ISREG(status.st_mode) || (status.st_size && status.st_size != sizeof *region->file) ||
      (magic && magic != REGION_MAGIC)) {
    return "it was not made by this version of the library";
  }
  if (!magic) {
    /* Blocks are reserved now, because a full disk would otherwise be a SIGBUS later. Not by
     * posix_fallocate: its fallback writes zeroes, over what a faster peer has stored. */
    if (ftruncate(fd, sizeof *region->file)) {
      return strerror(errno);
    }
    if (fallocate(fd, 0, 0, sizeof *region->file) && errno == ENOSPC) {
      return strerror(errno);
    }
  }
  void *memory = mmap(NULL, sizeof *region->file, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) {
    return strerror(errno);
  }
  *region = (struct region){memory, fd, -1};
  region->file->magic = REGION_MAGIC;
  return NULL;
}

bool region_open(struct region *region, const char *path) {
  if (region->file) {
    return true;
  }
  int fd = open_or_create(path);
  const char *problem = fd < 0 ? strerror(errno) : map(region, fd);
  if (!problem) {
    return true;
  }
  say(LOG_ERROR, "cannot use %s: %s; remove it, or set %s to a writable place", path, problem,
      path == settings()->clock_path ? "GORUN_GPU_CLOCK_DIR" : "CUDA_DEVICE_MEMORY_SHARED_CACHE");
  if (fd >= 0) {
    close(fd);
  }
  return false;
}

static bool set_lock(const struct region *region, unsigned slot, short type) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
  return fcntl(region->fd, F_SETLK, &lock) == 0;
}

static bool holds_memory(const struct region *region, unsigned slot) {
  for (int gpu = 0; gpu < REGION_GPUS && region->file->gpu_keys[gpu]; gpu++) {
    if (region->file->gpus[gpu].bytes[slot]) {
      return true;
    }
  }
  return false;
}

static void clear(const struct region *region, unsigned slot) {
  for (int gpu = 0; gpu < REGION_GPUS && region->file->gpu_keys[gpu]; gpu++) {
    region->file->gpus[gpu].bytes[slot] = 0;
  }
}

bool region_join(struct region *region, const char *path) {
  if (!region_open(region, path)) {
    return false;
  }
  for (unsigned slot = 0; region->slot < 0 && slot < REGION_SLOTS; slot++) {
    if (!set_lock(region, slot, F_WRLCK)) {
      if (errno == EAGAIN || errno == EACCES) {
        continue;
      }
      say(LOG_ERROR, "cannot lock %s: %s; put it on a local file system", path, strerror(errno));
      return false;
    }
    clear(region, slot);
    uint32_t used = region->file->slots_used;
    while (used <= slot && !atomic_compare_exchange_weak(&region->file->slots_used, &used, slot + 1)) {
      continue;
    }
    region->slot = (int)slot;
  }
  if (region->slot < 0) {
    say(LOG_ERROR, "%s already has %d processes, which is the most", path, REGION_SLOTS);
  }
  return region->slot >= 0;
}

struct shared_gpu *region_gpu(const struct region *region, const char *uuid) {
  uint64_t key = 0xcbf29ce484222325ULL; /* FNV-1a, past the "GPU-" or "MIG-" that only NVML tells apart */
  for (const char *c = uuid + strnlen(uuid, 4); *c; c++) {
    key = (key ^ (unsigned char)*c) * 0x100000001b3ULL;
  }
  key |= 1ULL << 63;
  for (int gpu = 0; gpu < REGION_GPUS; gpu++) {
    uint64_t found = 0;
    if (atomic_compare_exchange_strong(&region->file->gpu_keys[gpu], &found, key) || found == key) {
      return &region->file->gpus[gpu];
    }
  }
  say(LOG_ERROR, "the shared region already has %d GPUs, which is the most", REGION_GPUS);
  return NULL;
}

void region_reap(const struct region *region) {
  for (unsigned slot = 0; slot < region_slots(region); slot++) {
    if ((int)slot == region->slot || !holds_memory(region, slot) || !set_lock(region, slot, F_WRLCK)) {
      continue;
    }
    clear(region, slot);
    set_lock(region, slot, F_UNLCK);
  }
}
