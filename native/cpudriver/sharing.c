#include "sharing.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

struct device_file sharing_file;

static void report_failure(const char *path) {
  fprintf(stderr, "gorun CPU driver: cannot share devices through GORUN_CPU_DEVICE_DIR: %s: %s\n", path,
          strerror(errno));
}

/* A child is a process of its own, which holds no memory yet. */
static void rejoin_in_child(void) {
  if (sharing_is_on() && !device_file_join(&sharing_file)) {
    report_failure(sharing_file.path);
    sharing_file.table = NULL;
  }
}

/* A device has one size, so its processes must agree on it. */
static bool check_capacity(const struct device_file *file) {
  uint64_t own_bytes = machine_memory_bytes();

  for (int slot = 0; slot < device_file_slot_count(file); slot++) {
    if (!device_file_is_alive(file, slot)) {
      continue;
    }

    uint64_t other_bytes = file->table->slots[slot].capacity_bytes;
    if (other_bytes != own_bytes) {
      fprintf(stderr,
              "gorun CPU driver: the devices in GORUN_CPU_DEVICE_DIR have %" PRIu64 " bytes each, not %" PRIu64
              "; give all of their processes the same GORUN_CPU_MEMORY\n",
              other_bytes, own_bytes);
      return false;
    }
  }
  return true;
}

bool sharing_start(void) {
  const char *dir = machine_shared_dir();
  if (!dir) {
    return true;
  }

  struct device_file file;
  if (!device_file_open(&file, dir) || !device_file_join(&file)) {
    report_failure(dir);
    return false;
  }

  if (!check_capacity(&file)) {
    close(file.lock_fd); /* gives up the slot, or this process's size would turn others away */
    return false;
  }

  sharing_file = file;
  pthread_atfork(NULL, NULL, rejoin_in_child);
  return true;
}
