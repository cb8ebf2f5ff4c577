#include "drainer.h"

#include "../core/background.h"
#include "../core/duration.h"
#include "devices.h"
#include "gate.h"
#include "table.h"

#define IDLE_INTERVAL (1 * SECONDS)
#define BLOCKED_INTERVAL (200 * MICROSECONDS)
#define EVERY_DEVICE UINT32_MAX

static int64_t drain(void) {
  enum drain_status status = gate_begin_drain();
  if (status != DRAIN_BEGUN) {
    return status == DRAIN_BLOCKED ? BLOCKED_INTERVAL : IDLE_INTERVAL;
  }

  swap_contexts_synchronize(EVERY_DEVICE);
  gate_end_drain();
  swap_table_wake();
  return 0;
}

static struct background_thread drainer = {.name = "gorun-drain", .tick = drain};

bool drainer_start(void) {
  return background_start(&drainer);
}

void drainer_wake(void) {
  background_wake(&drainer);
}
