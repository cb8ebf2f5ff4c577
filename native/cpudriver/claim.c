#include "claim.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

#include "sharing.h"
#include "slice.h"
#include "thread.h"

enum {
  RENEWAL_INTERVAL_US = CLAIM_LEASE_US / 4,
  OWNER_BITS = 11, /* of a packed slice; the rest is its start */
  CLAIM_COUNT = MACHINE_MAX_DEVICES * DEVICE_FILE_ENGINES,
};

_Static_assert(DEVICE_FILE_SLOTS < 1 << OWNER_BITS, "a packed slice must hold any slot, and none");

struct claim {
  int physical;
  int engine;
  int thread_count;  /* under claims_lock */
  int64_t lapsed_us; /* under claims_lock: for how long its lease had run out while it was held, in all */
  pthread_mutex_t engine_lock;
};

static struct claim own_claims[CLAIM_COUNT];

/* The lock guards these, and this process's writes to the ends of its claims. */
static pthread_mutex_t claims_lock;
static pthread_cond_t claim_taken;
static bool has_renewer;

static int64_t now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

/* ---- The schedule ---- */

static struct shared_engine *shared_engine_of(const struct claim *claim) {
  return &sharing_file.table->engines[claim->physical][claim->engine];
}

static struct engine_use *use_of(const struct claim *claim, int slot) {
  return &sharing_use(slot, claim->physical)->engines[claim->engine];
}

static uint64_t pack(struct slice slice) {
  return (uint64_t)slice.start_us << OWNER_BITS | (uint64_t)(slice.owner + 1);
}

static struct slice unpack(uint64_t word) {
  return (struct slice){.owner = (int)(word & ((1 << OWNER_BITS) - 1)) - 1, .start_us = (int64_t)(word >> OWNER_BITS)};
}

/* Copies every slot's claim into end_us. One that ends later than any lease can is left from before a reboot. */
static struct claims read_claims(const struct claim *claim, int64_t now, int64_t *end_us) {
  int count = device_file_slot_count(&sharing_file);
  for (int slot = 0; slot < count; slot++) {
    int64_t end = use_of(claim, slot)->claim_end_us;
    end_us[slot] = end <= now + 2 * CLAIM_LEASE_US ? end : 0;
  }
  return (struct claims){.end_us = end_us, .count = count};
}

/* An engine at one moment. */
struct engine_state {
  struct progress progress;
  int owner;
  int64_t slice_end_us;
};

static struct engine_state state_during(const struct claim *claim, struct slice slice, struct claims claims,
                                        int64_t now) {
  struct engine_state state = {
      .progress = {.now_us = now, .served_us = use_of(claim, sharing_file.own_slot)->served_us},
      .owner = slice.owner,
      .slice_end_us = slice.owner == SLICE_NO_OWNER ? now : slice_end_us(slice, claims),
  };
  if (slice.owner == sharing_file.own_slot) {
    state.progress.served_us += now - slice.start_us;
  }
  return state;
}

/* Starts every slice that is due, and returns the state that results. */
static struct engine_state advance(const struct claim *claim) {
  struct shared_engine *engine = shared_engine_of(claim);
  int64_t end_us[DEVICE_FILE_SLOTS];

  for (;;) {
    uint64_t word = engine->slice;
    struct slice slice = unpack(word);
    int64_t now = now_us();
    struct claims claims = read_claims(claim, now, end_us);

    struct slice next;
    if (!slice_next(slice, claims, now, &next)) {
      struct engine_state state = state_during(claim, slice, claims, now);
      if (engine->slice == word) {
        return state;
      }
      continue; /* the slice ended meanwhile, and may have been counted twice */
    }

    bool has_owner = slice.owner != SLICE_NO_OWNER && slice.owner < claims.count;
    if (atomic_compare_exchange_strong(&engine->slice, &word, pack(next)) && has_owner) {
      use_of(claim, slice.owner)->served_us += slice_end_us(slice, claims) - slice.start_us;
    }
  }
}

/* Sets the end of this process's claim. The slices until now are settled first, or a new claim would win some of
 * them. Needs claims_lock. */
static void claim_for(const struct claim *claim, int64_t duration_us) {
  int64_t now = advance(claim).progress.now_us;
  use_of(claim, sharing_file.own_slot)->claim_end_us = now + duration_us;
}

/* ---- Renewing ---- */

/* Extends a claim that is held. Its lease has run out if the process was stopped. Needs claims_lock. */
static struct progress renew(struct claim *claim) {
  struct progress progress = advance(claim).progress;
  struct engine_use *use = use_of(claim, sharing_file.own_slot);

  if (use->claim_end_us < progress.now_us) {
    claim->lapsed_us += progress.now_us - use->claim_end_us;
  }
  use->claim_end_us = progress.now_us + CLAIM_LEASE_US;

  progress.lapsed_us = claim->lapsed_us;
  return progress;
}

/* Returns false if there is nothing to renew. Needs claims_lock. */
static bool renew_all(void) {
  bool any = false;
  for (int i = 0; i < CLAIM_COUNT; i++) {
    if (own_claims[i].thread_count) {
      renew(&own_claims[i]);
      any = true;
    }
  }
  return any;
}

/* The thread that keeps claims alive while their own threads are inside kernels. */
static void *run_renewer(void *unused) {
  for (;;) {
    pthread_mutex_lock(&claims_lock);
    while (!renew_all()) {
      pthread_cond_wait(&claim_taken, &claims_lock);
    }
    pthread_mutex_unlock(&claims_lock);

    usleep(RENEWAL_INTERVAL_US);
  }
  return NULL;
}

/* Also runs in a forked child, which has none of the threads that held claims or locks. */
static void reset(void) {
  pthread_mutex_init(&claims_lock, NULL);
  pthread_cond_init(&claim_taken, NULL);
  has_renewer = false;

  for (int i = 0; i < CLAIM_COUNT; i++) {
    own_claims[i] = (struct claim){.physical = i / DEVICE_FILE_ENGINES, .engine = i % DEVICE_FILE_ENGINES};
    pthread_mutex_init(&own_claims[i].engine_lock, NULL);
  }
}

static void initialize(void) {
  reset();
  pthread_atfork(NULL, NULL, reset);
}

/* ---- Taking and releasing ---- */

struct claim *claim_of(int physical, int engine) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;

  pthread_once(&once, initialize);
  return &own_claims[physical * DEVICE_FILE_ENGINES + engine];
}

void claim_take(struct claim *claim) {
  pthread_mutex_lock(&claims_lock);
  if (!has_renewer) {
    has_renewer = thread_start(run_renewer, NULL);
  }

  if (claim->thread_count++ == 0) {
    claim_for(claim, CLAIM_LEASE_US);
    pthread_cond_signal(&claim_taken);
  }
  pthread_mutex_unlock(&claims_lock);
}

void claim_release(struct claim *claim) {
  pthread_mutex_lock(&claims_lock);
  bool was_last = --claim->thread_count == 0;
  if (was_last) {
    claim_for(claim, 0);
  }
  pthread_mutex_unlock(&claims_lock);

  /* Whoever is next expects to sleep until the end of our slice. */
  if (was_last && advance(claim).owner != SLICE_NO_OWNER) {
    struct shared_engine *engine = shared_engine_of(claim);
    engine->handovers++;
    syscall(SYS_futex, &engine->handovers, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
  }
}

void claim_lock_engine(struct claim *claim) {
  pthread_mutex_lock(&claim->engine_lock);
}

void claim_unlock_engine(struct claim *claim) {
  pthread_mutex_unlock(&claim->engine_lock);
}

/* ---- Waiting ---- */

struct progress claim_progress(struct claim *claim) {
  pthread_mutex_lock(&claims_lock);
  struct progress progress = renew(claim);
  pthread_mutex_unlock(&claims_lock);
  return progress;
}

/* Sleeps until the slice ends, or until this process would have been served for so long, whichever is first. */
static void sleep_in_slice(struct claim *claim, struct engine_state state, int64_t served_us, unsigned handovers) {
  int64_t sleep_us = state.slice_end_us - state.progress.now_us;
  int64_t missing_us = served_us - state.progress.served_us;
  if (state.owner == sharing_file.own_slot && missing_us < sleep_us) {
    sleep_us = missing_us;
  }

  struct timespec timeout = {.tv_nsec = sleep_us * 1000};
  syscall(SYS_futex, &shared_engine_of(claim)->handovers, FUTEX_WAIT, handovers, &timeout, NULL, 0);

  /* Waiting must end even if the renewer is late, or could not be started. */
  pthread_mutex_lock(&claims_lock);
  renew(claim);
  pthread_mutex_unlock(&claims_lock);
}

/* Blocks until the process has been served for so long or, if `turn_is_enough`, until it has the engine. */
static void wait_for(struct claim *claim, int64_t served_us, bool turn_is_enough) {
  for (;;) {
    unsigned handovers = shared_engine_of(claim)->handovers;
    struct engine_state state = advance(claim);

    bool has_turn = state.owner == sharing_file.own_slot;
    if (state.progress.served_us >= served_us || (has_turn && turn_is_enough)) {
      return;
    }
    sleep_in_slice(claim, state, served_us, handovers);
  }
}

struct progress claim_wait_for_turn(struct claim *claim) {
  wait_for(claim, claim_progress(claim).served_us + 1, true);
  return claim_progress(claim);
}

void claim_wait_until_served(struct claim *claim, int64_t served_us) {
  wait_for(claim, served_us, false);
}
