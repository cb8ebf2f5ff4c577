#include "utilisation.h"

#include <pthread.h>
#include <time.h>

#include "../work.h"

enum {
  WINDOW_US = 200000
};

struct reading {
  int64_t at_us; /* 0 if it has not been taken */
  int64_t served_us[DEVICE_FILE_SLOTS];
};

/* Two for each device, so that calls in quick succession still have a whole window behind them. */
static struct reading older[MACHINE_MAX_DEVICES];
static struct reading newer[MACHINE_MAX_DEVICES];
static pthread_mutex_t readings_lock = PTHREAD_MUTEX_INITIALIZER;

static void take_reading(const struct device_file *file, int physical, struct reading *reading) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  *reading = (struct reading){.at_us = now.tv_sec * 1000000LL + now.tv_nsec / 1000};

  for (int slot = 0; slot < device_file_slot_count(file); slot++) {
    reading->served_us[slot] = file->table->slots[slot].devices[physical].engines[ENGINE_COMPUTE].served_us;
  }
}

void utilisation_read(const struct device_file *file, int physical, unsigned percents[DEVICE_FILE_SLOTS]) {
  struct reading current;

  pthread_mutex_lock(&readings_lock);
  take_reading(file, physical, &current);
  if (current.at_us - newer[physical].at_us >= WINDOW_US) {
    older[physical] = newer[physical];
    newer[physical] = current;
  }

  /* A slot that has a new owner starts again from 0. Slices count when they end, so the sum may pass the window. */
  const struct reading *start = &older[physical];
  for (int slot = 0; slot < DEVICE_FILE_SLOTS; slot++) {
    int64_t served_us = start->at_us ? current.served_us[slot] - start->served_us[slot] : 0;
    bool has_run = served_us > 0 && device_file_is_alive(file, slot);
    int64_t percent = has_run ? 100 * served_us / (current.at_us - start->at_us) : 0;
    percents[slot] = percent < 100 ? (unsigned)percent : 100;
  }
  pthread_mutex_unlock(&readings_lock);
}
