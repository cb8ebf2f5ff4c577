/* The thread that measures time in flight, by asking now and then whether each lane has work. */
#include <string.h>

#include "arithmetic.h"
#include "background.h"
#include "clock.h"
#include "fork.h"
#include "lanes.h"
#include "share.h"

/* Intervals vary at random about this, so that they cannot fall in step with the program. */
#define INTERVAL (400 * MICROSECONDS)
/* A longer gap means that the process was stopped or starved, and says little of the GPU. */
#define LONGEST_GAP (50 * MILLISECONDS)
/* A lane is watched for this long after its last sign of work. */
#define LINGER (20 * MILLISECONDS)
#define IDLE_INTERVAL SECONDS

static int64_t sampled_at;
static atomic_bool asleep;
static const struct gpu *reporting[MAX_GPUS]; /* those whose lease may need ending */

static void forget_samples(void) {
  memset(reporting, 0, sizeof reporting);
}
AFTER_FORK(forget_samples)

static bool has_work(const struct lane *lane) {
  CUstream stream = lane->stream;
  CUevent marker = lane->last_marker;
  switch_context(lane->context);
  if (stream && stream != CU_STREAM_PER_THREAD && !captures) {
    return REAL(cuStreamQuery, stream) == CUDA_ERROR_NOT_READY;
  }
  if (marker && REAL(cuEventQuery, marker) == CUDA_ERROR_NOT_READY) {
    return true;
  }
  /* No thread can name another's own stream, but the legacy stream waits for it. */
  return stream && !captures && REAL(cuStreamQuery, CU_STREAM_LEGACY) == CUDA_ERROR_NOT_READY;
}

static int64_t sample(void) {
  struct {
    const struct gpu *gpu;
    bool busy, was_busy;
  } devices[MAX_GPUS] = {{NULL, false, false}};

  bool watching = false;
  pthread_mutex_lock(&lanes_lock);
  int64_t now = now_ns(), gap = smaller(now - sampled_at, asleep ? INTERVAL : LONGEST_GAP);
  sampled_at = now;
  for (struct lane *lane = lanes; lane; lane = lane->next) {
    if (lane->launched && atomic_exchange(&lane->launched, false) && lane->context && lane->gpu) {
      lane->watch_until = now + LINGER;
    }
    if (!lane->watch_until) {
      continue;
    }
    bool busy = has_work(lane);
    if (busy) {
      lane->watch_until = now + LINGER;
    }
    /* It is closed well before it is left, so that no launch slips by with the sampler asleep. */
    if (lane->watch_until - now < LINGER / 2 || share_held_since(lane->gpu, now)) {
      lane->open = false;
    }
    if (lane->watch_until < now) {
      lane->watch_until = 0;
    }
    lane->busy_ns += gap * (busy + lane->was_busy) / 2;
    devices[lane->gpu->device].gpu = lane->gpu;
    devices[lane->gpu->device].busy |= busy;
    devices[lane->gpu->device].was_busy |= lane->was_busy;
    lane->was_busy = busy;
    watching = true;
  }
  for (int i = 0; i < MAX_GPUS; i++) {
    if (devices[i].gpu || reporting[i]) {
      share_report(devices[i].gpu ? devices[i].gpu : reporting[i], devices[i].busy,
                   gap * (devices[i].busy + devices[i].was_busy) / 2, now);
    }
    reporting[i] = devices[i].gpu;
  }
  asleep = !watching;
  for (struct lane *lane = lanes; lane && asleep; lane = lane->next) {
    if (lane->launched) {
      asleep = false; /* its thread looked before we had set the flag */
    }
  }
  pthread_mutex_unlock(&lanes_lock);
  return asleep ? IDLE_INTERVAL : INTERVAL / 2 + (int64_t)((uint64_t)now * 0x9e3779b97f4a7c15ULL >> 33) % INTERVAL;
}

static struct background sampler = {.name = "gorun-compute", .tick = sample};

bool start_sampling(void) {
  return background_start(&sampler);
}

void wake_sampler(void) {
  if (asleep) {
    background_wake(&sampler);
  }
}
