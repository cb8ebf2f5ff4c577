#include "device_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* A slot has two locks, each on one byte. The second is taken only once the last owner's figures are gone. They are
 * open file description locks, which a program cannot drop by opening and closing the file itself. */
enum slot_lock {
  SLOT_TAKEN,
  SLOT_ALIVE,
  LOCKS_PER_SLOT,
};

static struct flock lock_request(int slot, enum slot_lock lock) {
  return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot * LOCKS_PER_SLOT + lock, .l_len = 1};
}

static bool try_lock(const struct device_file *file, int slot, enum slot_lock lock) {
  struct flock request = lock_request(slot, lock);
  return fcntl(file->lock_fd, F_OFD_SETLK, &request) == 0;
}

/* Returns null on failure. */
static struct device_table *map_table(const char *path) {
  int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (fd < 0) {
    return NULL;
  }

  /* The directory's permissions decide who shares the devices. Only the file's owner can do this, and need do it. */
  fchmod(fd, 0666);

  void *table = MAP_FAILED;
  if (ftruncate(fd, sizeof(struct device_table)) == 0) {
    table = mmap(NULL, sizeof(struct device_table), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  }
  close(fd);
  return table == MAP_FAILED ? NULL : table;
}

/* Locks need a descriptor that is not the mapping's, or a forked child's copy of the mapping would keep them held. */
static bool reopen_for_locks(struct device_file *file) {
  if (file->lock_fd >= 0) {
    close(file->lock_fd);
  }

  file->own_slot = -1;
  file->lock_fd = open(file->path, O_RDWR | O_CLOEXEC);
  return file->lock_fd >= 0;
}

bool device_file_open(struct device_file *file, const char *dir) {
  *file = (struct device_file){.lock_fd = -1, .own_slot = -1};
  if (mkdir(dir, 0777) != 0 && errno != EEXIST) {
    return false;
  }

  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/" DEVICE_FILE_NAME, dir) >= (int)sizeof path) {
    errno = ENAMETOOLONG;
    return false;
  }

  struct device_table *table = map_table(path);
  if (!table) {
    return false;
  }

  file->path = realpath(path, NULL); /* the program may change directory before it forks */
  if (!file->path || !reopen_for_locks(file)) {
    return false;
  }

  file->table = table;
  return true;
}

static void clear_slot(struct process_slot *slot) {
  slot->nvml_pid = machine_nvml_pid();
  slot->capacity_bytes = machine_memory_bytes();

  for (int physical = 0; physical < MACHINE_MAX_DEVICES; physical++) {
    struct device_use *device = &slot->devices[physical];
    device->used_bytes = 0;
    device->requested_bytes = 0;

    for (int engine = 0; engine < DEVICE_FILE_ENGINES; engine++) {
      device->engines[engine].claim_end_us = 0;
      device->engines[engine].served_us = 0;
    }
  }
}

static void note_slot_used(struct device_table *table, unsigned slot) {
  unsigned count = table->slots_ever_used;
  while (count <= slot && !atomic_compare_exchange_weak(&table->slots_ever_used, &count, slot + 1)) {
    continue;
  }
}

bool device_file_join(struct device_file *file) {
  if (!reopen_for_locks(file)) {
    return false;
  }

  for (int slot = 0; slot < DEVICE_FILE_SLOTS; slot++) {
    if (try_lock(file, slot, SLOT_TAKEN)) {
      clear_slot(&file->table->slots[slot]);
      note_slot_used(file->table, (unsigned)slot);
      file->own_slot = slot;
      return try_lock(file, slot, SLOT_ALIVE);
    }
    if (errno != EAGAIN && errno != EACCES) {
      return false;
    }
  }

  errno = EUSERS;
  return false;
}

int device_file_slot_count(const struct device_file *file) {
  unsigned count = file->table->slots_ever_used;
  return count < DEVICE_FILE_SLOTS ? (int)count : DEVICE_FILE_SLOTS;
}

bool device_file_is_alive(const struct device_file *file, int slot) {
  if (slot == file->own_slot) {
    return true; /* the query below shows only others' locks */
  }

  struct flock request = lock_request(slot, SLOT_ALIVE);
  return fcntl(file->lock_fd, F_OFD_GETLK, &request) == 0 && request.l_type != F_UNLCK;
}

uint64_t device_file_process_bytes(const struct device_file *file, int slot, int physical) {
  const struct device_use *use = &file->table->slots[slot].devices[physical];
  if (!use->used_bytes || !device_file_is_alive(file, slot)) {
    return 0;
  }
  return use->used_bytes; /* read again, since the slot may have a new owner */
}

uint64_t device_file_used_bytes(const struct device_file *file, int physical) {
  uint64_t bytes = 0;
  for (int slot = 0; slot < device_file_slot_count(file); slot++) {
    bytes += device_file_process_bytes(file, slot, physical);
  }
  return bytes;
}

uint64_t device_file_capacity_bytes(const struct device_file *file) {
  for (int slot = 0; slot < device_file_slot_count(file); slot++) {
    if (device_file_is_alive(file, slot)) {
      return file->table->slots[slot].capacity_bytes;
    }
  }
  return machine_memory_bytes();
}
