/* Simulates the time-slice policy of a shared device, from fixed seeds and with no clock. */
#include "../../../native/cpudriver/claim.h"
#include "../../../native/cpudriver/slice.h"
#include "../../fixtures/client.h"

enum {
  MAX_PROCESSES = 12,
  SEEDS = 200,
  SECOND_US = 1000000,
};

struct device {
  int count;
  int64_t claim_end_us[MAX_PROCESSES];
  int64_t served_us[MAX_PROCESSES];
  struct slice slice;
  int64_t now_us;
};

static struct device new_device(int count) {
  return (struct device){.count = count, .slice = {.owner = SLICE_NO_OWNER}};
}

/* Moves the clock, and starts every slice that is due. */
static void pass(struct device *device, int64_t duration_us) {
  struct claims claims = {.end_us = device->claim_end_us, .count = device->count};
  device->now_us += duration_us;

  for (struct slice next; slice_next(device->slice, claims, device->now_us, &next); device->slice = next) {
    if (device->slice.owner != SLICE_NO_OWNER) {
      device->served_us[device->slice.owner] += slice_end_us(device->slice, claims) - device->slice.start_us;
    }
  }
}

static void claim_for(struct device *device, int process, int64_t duration_us) {
  device->claim_end_us[process] = device->now_us + duration_us;
  pass(device, 0);
}

/* For a second, the first `busy` processes renew their claims at random times. */
static void keep_busy(struct device *device, int busy) {
  for (int64_t end_us = device->now_us + SECOND_US; device->now_us < end_us;) {
    for (int process = 0; process < busy; process++) {
      claim_for(device, process, CLAIM_LEASE_US);
    }
    pass(device, 1 + random() % (CLAIM_LEASE_US - 1));
  }
}

static void busy_processes_share_evenly(int count) {
  struct device device = new_device(count);
  keep_busy(&device, count);

  for (int process = 0; process < count; process++) {
    CHECK(llabs(device.served_us[process] - device.now_us / count) <= SLICE_US);
  }
}

/* A dead process is one that no longer renews its claim. */
static void the_dead_hold_the_device_for_one_lease(int count) {
  struct device device = new_device(count);
  keep_busy(&device, count);

  for (int alive = count - 1; alive > 0; alive--) {
    struct device before = device;
    keep_busy(&device, alive);

    int64_t lost_us = device.now_us - before.now_us;
    for (int process = 0; process < alive; process++) {
      lost_us -= device.served_us[process] - before.served_us[process];
    }
    CHECK(lost_us <= CLAIM_LEASE_US + SLICE_US);
  }
}

/* Process 0 waits for the device after each short step, and so waits out every neighbour's slice. */
static void short_steps_starve(int neighbours) {
  enum {
    STEPS = 100,
    STEP_US = 50,
    GAP_US = 10,
  };
  struct device device = new_device(1 + neighbours);
  for (int process = 1; process <= neighbours; process++) {
    claim_for(&device, process, 100 * SECOND_US);
  }

  for (int step = 0; step < STEPS; step++) {
    claim_for(&device, 0, 100 * SECOND_US);
    while (device.slice.owner != 0) {
      pass(&device, GAP_US);
    }

    pass(&device, STEP_US);
    claim_for(&device, 0, 0);
    pass(&device, GAP_US);
  }

  EXPECT(device.served_us[0], STEPS * STEP_US);
  EXPECT(device.now_us, STEPS * (neighbours * SLICE_US + STEP_US) + GAP_US);
}

int main(void) {
  for (unsigned seed = 0; seed < SEEDS; seed++) {
    srandom(seed);
    int count = 2 + (int)(random() % (MAX_PROCESSES - 1));

    busy_processes_share_evenly(count);
    the_dead_hold_the_device_for_one_lease(count);
  }

  short_steps_starve(1);
  short_steps_starve(7);
  return 0;
}
