/* Where a launch waits: for the job's debt, and for a queue that has outgrown the job's credit.
 * Queued work cannot be called back, so a deep queue would spend a share long before it is earned. */
#include <limits.h>

#include "arithmetic.h"
#include "clock.h"
#include "lanes.h"
#include "share.h"

enum {
  LARGEST_BATCH = 128
};

#define BATCH_TIME MILLISECONDS
/* Enough queued work to keep the GPU fed while we sleep. */
#define SHORTEST_QUEUE (4 * MILLISECONDS)
#define POLL (150 * MICROSECONDS)
/* After this long, work that has not moved is taken to be waiting for a launch that we are holding. */
#define PEER_PATIENCE (2 * MILLISECONDS)
#define OWN_PATIENCE (250 * MILLISECONDS)
#define LONGEST_QUEUE_WAIT (4 * SECONDS)

static void mark(struct lane *lane, CUstream stream) {
  struct progress *p = &lane->progress;
  int launches = p->granted - (int)larger(lane->allowance, 0);
  p->granted = lane->allowance = 0;
  if (launches <= 0) {
    return;
  }
  if (p->next - p->first == MARKERS) { /* the ring is full, so its last marker moves on */
    p->next--;
    launches += p->launches[p->next % MARKERS];
    p->queued -= p->launches[p->next % MARKERS];
  }
  CUevent *event = &p->events[p->next % MARKERS];
  if (!*event) {
    CUcontext previous = switch_context(lane->context);
    REAL(cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
    switch_context(previous);
  }
  if (!*event || REAL(cuEventRecord, *event, stream) != CUDA_SUCCESS) {
    return;
  }
  lane->last_marker = *event;
  p->launches[p->next++ % MARKERS] = launches;
  p->queued += launches;
}

void mark_lane(struct lane *lane, CUstream stream) {
  if (!lane->gpu) {
    return;
  }
  CUstreamCaptureMode mode = relax_capture();
  pthread_mutex_lock(&lane->lock);
  mark(lane, stream);
  pthread_mutex_unlock(&lane->lock);
  restore_capture(mode);
}

/* Passes the markers that have been reached, and learns from them what a launch costs. */
static void retire(struct lane *lane) {
  struct progress *p = &lane->progress;
  unsigned first = p->first;
  for (; p->first != p->next && REAL(cuEventQuery, p->events[p->first % MARKERS]) != CUDA_ERROR_NOT_READY; p->first++) {
    p->queued -= p->launches[p->first % MARKERS];
    p->retired += p->launches[p->first % MARKERS];
  }
  int64_t busy = lane->busy_ns - p->busy_ns;
  if (first == p->first || (busy < 2 * BATCH_TIME && p->retired < 2 * LARGEST_BATCH)) {
    return;
  }
  p->cost = larger(larger(busy / p->retired, p->cost / 4), 1); /* it rises at once, and falls by steps */
  p->busy_ns += busy;
  p->retired = 0;
}

static bool queue_is_too_long(const struct lane *lane, int64_t now) {
  const struct progress *p = &lane->progress;
  unsigned waiting = p->next - p->first;
  if (waiting < 2) {
    return false;
  }
  if (!p->cost) {
    return waiting > 2;
  }
  return waiting >= MARKERS - 1 || p->queued * p->cost > larger(share_credit(lane->gpu, now), SHORTEST_QUEUE);
}

/* False if the queue stood still for so long that it may be waiting for us. */
static bool await_queue(struct lane *lane) {
  struct progress *p = &lane->progress;
  int64_t now = now_ns(), give_up = now + smaller(larger(OWN_PATIENCE, 2 * p->queued * p->cost), LONGEST_QUEUE_WAIT);
  for (retire(lane); queue_is_too_long(lane, now); retire(lane)) {
    if (now > give_up) {
      return false;
    }
    sleep_ns(POLL);
    now = now_ns();
  }
  return true;
}

/* Waits out the job's debt, and returns 0; or returns how many launches to let through meanwhile.
 *
 * A debt is paid only while nothing is in flight, and a collective stays in flight until every rank
 * has launched its part. So a rank that is idle while a peer's work stands still catches up, in
 * growing steps that overshoot by less than they cover; and, with more patience, so does one whose
 * own work stands still. What is let through is charged like any work. */
static int await_debt(struct lane *lane) {
  struct progress *p = &lane->progress;
  int64_t began = now_ns(), idle_since = began, since;
  for (int64_t now = began; (since = share_held_since(lane->gpu, now)); now = now_ns()) {
    retire(lane);
    int64_t stuck = 0;
    if (p->first == p->next && !share_own_busy(lane->gpu, now)) {
      stuck = share_stuck_peer(lane->gpu, idle_since + PEER_PATIENCE, now);
    } else {
      idle_since = now;
      if (now - began > larger(OWN_PATIENCE, began - since)) {
        stuck = since;
      }
    }
    if (stuck) {
      int done = stuck == p->assisted_work ? p->assisted : 0, launches = 1 + done / 2;
      p->assisted = (int)smaller(done + launches, INT_MAX / 4);
      p->assisted_work = stuck;
      return launches;
    }
    sleep_ns(now - idle_since < 4 * PEER_PATIENCE ? POLL : 8 * POLL);
  }
  return p->assisted = 0;
}

void throttle(struct lane *lane, CUstream stream) {
  if (!lane->gpu) {
    lane->allowance = INT_MAX;
    lane->open = true;
    return;
  }
  CUstreamCaptureMode mode = relax_capture();
  pthread_mutex_lock(&lane->lock);
  struct progress *p = &lane->progress;
  if (p->assisted && lane->allowance > 0) { /* the sampler closed the lane, but this step is not used up */
    lane->allowance--;
  } else {
    mark(lane, stream);
    bool moving = await_queue(lane);
    int assisting = await_debt(lane);
    int fitting = moving && p->cost ? (int)smaller(BATCH_TIME / p->cost, LARGEST_BATCH) : LARGEST_BATCH;
    /* Until a launch's cost is known, batches grow only while the GPU keeps up. */
    bool grows = p->cost || !moving || p->first == p->next;
    p->batch = (int)larger(smaller(grows ? 2 * p->batch : p->batch, fitting), 1);
    p->granted = assisting ? assisting : p->batch;
    lane->allowance = p->granted - 1;
  }
  lane->open = true;
  if (captures) {
    lane->open = false;
  }
  pthread_mutex_unlock(&lane->lock);
  restore_capture(mode);
  lane->launched = true;
  wake_sampler();
}
