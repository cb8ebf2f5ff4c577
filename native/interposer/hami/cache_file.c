#include "cache_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../core/config.h"
#include "../core/fork.h"
#include "../core/held_file.h"
#include "../core/log.h"

/* HAMi-core locks its whole layout while it starts, so the slots' locks are on bytes past the end. */
#define FIRST_SLOT_LOCK ((off_t)sizeof(struct hami_file))

/* HAMi-core stamps last_kernel_time as it starts, and takes a slot well within this time. */
#define STARTING_SECONDS 5

#define NO_SLOT (-1)

static struct held_file file;
static int own_slot = NO_SLOT;

/* The child's copy of the descriptor would keep its parent's slot locked. */
static void forget_file(void) {
  held_file_close(&file);
  own_slot = NO_SLOT;
}
AFTER_FORK(forget_file)

static bool set_lock(short type, off_t start, off_t bytes) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = bytes};
  return fcntl(file.fd, F_OFD_SETLK, &lock) == 0;
}

void cache_file_write(size_t offset, const void *data, size_t bytes) {
  (void)!pwrite(file.fd, data, bytes, (off_t)offset); /* the next round tries again */
}

static size_t offset_of_slot(int index) {
  return offsetof(struct hami_file, slots) + (size_t)index * sizeof(struct hami_slot);
}

/* What lies past the file's end reads as zeroes. */
static void read_at(size_t offset, void *data, size_t bytes) {
  memset(data, 0, bytes);
  (void)!pread(file.fd, data, bytes, (off_t)offset);
}

static int slots_in(const struct hami_trailer *trailer) {
  return trailer->slot_count < HAMI_SLOTS ? trailer->slot_count : HAMI_SLOTS;
}

static void clear_slot(int index) {
  static const struct hami_slot free_slot;
  cache_file_write(offset_of_slot(index), &free_slot, sizeof free_slot);
}

/* ---- Whose file it is ---- */

/* A PID alone proves nothing, since a restarted container hands out the same ones again. */
static bool process_maps_file(int32_t pid) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/maps", pid);

  FILE *maps = fopen(path, "re");
  if (!maps) {
    return errno != ENOENT; /* another user's process may */
  }

  char *line = NULL;
  size_t capacity = 0;
  bool is_mapped = false;
  while (!is_mapped && getline(&line, &capacity, maps) > 0) {
    is_mapped = strstr(line, strrchr(file.path, '/')) != NULL;
  }

  free(line);
  fclose(maps);
  return is_mapped;
}

enum owner {
  OWNER_US,
  OWNER_NOBODY, /* it is new, or HAMi-core's processes have all ended */
  OWNER_HAMI,
  OWNER_UNKNOWN, /* it has another layout, by which the monitor may have mapped it */
};

static enum owner find_owner(struct hami_trailer *trailer) {
  read_at(offsetof(struct hami_file, trailer), trailer, sizeof *trailer);

  off_t bytes = lseek(file.fd, 0, SEEK_END);
  if (bytes != 0 && bytes != HAMI_LAYOUT_BYTES + 1 && bytes != sizeof(struct hami_file)) {
    return OWNER_UNKNOWN;
  }

  int64_t now = time(NULL);
  bool was_just_stamped = trailer->last_kernel_time <= now && trailer->last_kernel_time >= now - STARTING_SECONDS;
  if (trailer->mark != HAMI_OUR_MARK && was_just_stamped) {
    return OWNER_HAMI;
  }

  int32_t magic;
  read_at(offsetof(struct hami_file, header.magic), &magic, sizeof magic);
  bool is_ours = trailer->mark == HAMI_OUR_MARK && magic == HAMI_MAGIC;

  for (int index = 0; index < slots_in(trailer); index++) {
    struct hami_slot slot;
    read_at(offset_of_slot(index), &slot, sizeof slot);

    bool is_foreign = slot.pid != 0 && slot.signature != hami_signature(slot.pid);
    if (is_foreign && process_maps_file(slot.pid)) {
      return OWNER_HAMI;
    }
    is_ours &= !is_foreign;
  }
  return is_ours ? OWNER_US : OWNER_NOBODY;
}

/* Makes the file that of an idle container whose limit holds. The mark comes last, so that if this process is killed
 * meanwhile, the next does it again. */
static void initialise(const struct hami_trailer *old) {
  for (int index = 0; index < slots_in(old); index++) {
    clear_slot(index);
  }

  struct hami_trailer trailer = {.utilisation_switch = 1, .priority = config_get()->priority};
  sem_init(&trailer.start_lock, 1, 1);
  CACHE_FILE_WRITE(trailer, trailer);

  struct hami_header header = {.major_version = HAMI_MAJOR_VERSION, .minor_version = HAMI_MINOR_VERSION};
  sem_init(&header.slots_lock, 1, 1);
  CACHE_FILE_WRITE(header, header);

  CACHE_FILE_WRITE(header.magic, HAMI_MAGIC);
  CACHE_FILE_WRITE(trailer.mark, HAMI_OUR_MARK);
}

static void warn_once(const char *problem) {
  static bool has_warned;
  if (!has_warned) {
    log_message(LOG_WARNING, "HAMi's monitor will not see this process, whose limits still hold: %s: %s", file.path,
                problem);
  }
  has_warned = true;
}

static bool open_file(void) {
  forget_file();
  strcpy(file.path, config_get()->hami_cache_path);

  if (!held_file_open_shared(&file)) {
    warn_once(strerror(errno));
    return false;
  }
  return true;
}

/* Needs the lock on the layout for reading. Making it exclusive fails while another process has it. */
static enum owner take_over_if_unused(struct hami_trailer *trailer) {
  enum owner owner = find_owner(trailer);
  if (owner != OWNER_NOBODY || !set_lock(F_WRLCK, 0, HAMI_LAYOUT_BYTES)) {
    return owner;
  }

  initialise(trailer);
  return find_owner(trailer);
}

bool cache_file_begin(struct hami_trailer *trailer) {
  bool is_open = held_file_is_in_place(&file) || open_file();
  if (!is_open || !set_lock(F_RDLCK, 0, HAMI_LAYOUT_BYTES)) {
    return false;
  }

  enum owner owner = take_over_if_unused(trailer);
  if (owner == OWNER_US) {
    return true;
  }

  cache_file_end();
  if (owner == OWNER_HAMI) {
    warn_once("a process that runs HAMi-core is using it; restart the container so that all run one library");
  } else if (owner == OWNER_UNKNOWN) {
    warn_once("it has the layout of another version of HAMi; delete the pod to get a new one");
  }
  return false;
}

void cache_file_end(void) {
  set_lock(F_UNLCK, 0, HAMI_LAYOUT_BYTES);
}

/* ---- Slots ---- */

static bool lock_slot(int index) {
  return set_lock(F_WRLCK, FIRST_SLOT_LOCK + index, 1);
}

void cache_file_write_slot(const struct hami_slot *slot, const struct hami_trailer *trailer) {
  for (int index = 0; own_slot == NO_SLOT && index < HAMI_SLOTS; index++) {
    if (lock_slot(index)) {
      own_slot = index;
    }
  }
  if (own_slot == NO_SLOT) {
    warn_once("it has no free slot");
    return;
  }

  cache_file_write(offset_of_slot(own_slot), slot, sizeof *slot);

  /* If two processes race here, the one that loses writes the count again in its next round. */
  if (trailer->slot_count <= own_slot) {
    CACHE_FILE_WRITE(trailer.slot_count, own_slot + 1);
  }
}

void cache_file_reap(const struct hami_trailer *trailer) {
  for (int index = 0; index < slots_in(trailer); index++) {
    int32_t pid;
    read_at(offset_of_slot(index), &pid, sizeof pid);

    /* The lock is free only if its owner has died. Holding it keeps a new owner out while the slot is cleared. */
    if (pid != 0 && index != own_slot && lock_slot(index)) {
      clear_slot(index);
      set_lock(F_UNLCK, FIRST_SLOT_LOCK + index, 1);
    }
  }
}
