#include "slice.h"

/* Slices that nobody was awake to start are made up afterwards, but only this far back. */
enum {
  LONGEST_CATCH_UP_US = 100000
};

static int64_t earlier(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static int64_t later(int64_t a, int64_t b) {
  return a > b ? a : b;
}

int64_t slice_end_us(struct slice slice, struct claims claims) {
  int64_t claim_end_us = slice.owner < claims.count ? claims.end_us[slice.owner] : 0;
  return later(slice.start_us, earlier(claim_end_us, slice.start_us + SLICE_US));
}

/* Returns the slice of the first slot after `previous` that has work at start_us. `previous` itself comes last. */
static struct slice next_in_turn(int previous, struct claims claims, int64_t start_us) {
  for (int step = 1; step <= claims.count; step++) {
    int slot = (previous + step) % claims.count;
    if (claims.end_us[slot] > start_us) {
      return (struct slice){.owner = slot, .start_us = start_us};
    }
  }
  return (struct slice){.owner = SLICE_NO_OWNER};
}

bool slice_next(struct slice slice, struct claims claims, int64_t now_us, struct slice *next) {
  if (slice.owner == SLICE_NO_OWNER) {
    *next = next_in_turn(slice.owner, claims, now_us);
    return next->owner != SLICE_NO_OWNER;
  }

  /* A slice from the future is left from before a reboot. */
  if (slice.start_us > now_us) {
    *next = next_in_turn(slice.owner, claims, now_us);
    return true;
  }

  int64_t end_us = slice_end_us(slice, claims);
  if (end_us > now_us) {
    return false;
  }

  *next = next_in_turn(slice.owner, claims, later(end_us, now_us - LONGEST_CATCH_UP_US));
  return true;
}
