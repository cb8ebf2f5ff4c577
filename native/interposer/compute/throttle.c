#include "throttle.h"

#include <errno.h>
#include <sched.h>

#include "../core/clock.h"
#include "captures.h"
#include "costs.h"
#include "markers.h"
#include "preemption.h"
#include "sampler.h"
#include "share.h"
#include "usage.h"
#include "waits.h"

/* A sleep ends about this much late. Where the GPU would idle meanwhile, a thread spins for the last of its wait. */
#define WAKE_UP_DELAY (80 * MICROSECONDS)
/* How often a waiting thread looks at its own work in flight. */
#define POLL_INTERVAL (150 * MICROSECONDS)
/* How often it looks at anything else. A turn's end wakes it at once, so this is for leases that run out. */
#define LONGEST_SLEEP (2 * MILLISECONDS)
/* Work that has never been timed is usually short, so a thread spins this long before it sleeps for it. */
#define FIRST_SPIN (50 * MICROSECONDS)
/* A thread that has slept launches more slowly for a while. So a launch-bound one spins through an equal's turn. */
#define TURN_SPIN (2 * TURNS_MIN_TURN)

/* Waits for at most the duration, and so much less that it does not oversleep. */
static void wait_at_most(int64_t duration_ns, int64_t longest_sleep_ns) {
  if (duration_ns > WAKE_UP_DELAY) {
    sleep_ns(min_i64(duration_ns - WAKE_UP_DELAY, longest_sleep_ns));
  } else {
    sched_yield();
  }
}

static struct queue_limits limits_of(const struct tenant *tenant, bool is_preemptible) {
  if (is_preemptible) {
    return QUEUE_PREEMPTIBLE_LIMITS;
  }
  return (struct queue_limits){.queued_ns = tenant->queue_limit_ns, .batch_ns = tenant->batch_limit_ns};
}

/* Blocks until the stream's queue is short enough. */
static void wait_for_queue(struct tracked_stream *stream, bool is_preemptible) {
  int64_t waiting_since = now_ns();
  int64_t relieved_at = waiting_since;

  for (int64_t now = waiting_since;; now = now_ns()) {
    struct queue_limits limits = limits_of(stream->tenant, is_preemptible);

    lock_acquire(&stream->lock);
    markers_poll_locked(stream, now);
    bool is_too_long = queue_is_too_long(&stream->queue, limits, now);
    if (is_too_long && queue_relieve(&stream->queue, relieved_at, now)) {
      relieved_at = now;
    }
    int64_t remaining_ns = queue_remaining(&stream->queue, now);
    int64_t head_age_ns = now - stream->queue.head_since;
    lock_release(&stream->lock);

    if (!is_too_long) {
      waits_total_ns += now - waiting_since;
      return;
    }

    /* A queue that is shorter than a sleep runs dry unless this thread spins, which is no use once it has stopped. */
    bool would_run_dry = remaining_ns < 2 * POLL_INTERVAL && head_age_ns < ESTIMATE_LATE_SLACK;
    would_run_dry &= !preemption_has_stopped(stream);
    if (would_run_dry || now - waiting_since < FIRST_SPIN) {
      sched_yield();
    } else {
      sleep_ns(POLL_INTERVAL - WAKE_UP_DELAY);
    }
  }
}

static int64_t queued_work(struct tracked_stream *stream, int64_t now) {
  lock_acquire(&stream->lock);
  int64_t remaining_ns = queue_remaining(&stream->queue, now);
  lock_release(&stream->lock);
  return remaining_ns;
}

/* The answer to one request to launch. */
struct verdict {
  bool may_launch;
  int64_t pause_left_ns;      /* if the job is over its ceiling */
  bool is_draining;           /* its own work is in flight, and others may be waiting for that to end */
  bool spins_for_turn;        /* in place of sleeping */
  struct table_ticket ticket; /* to wait for a turn with */
};

/* A request to launch, which is repeated until it is granted. */
struct request {
  struct tenant *tenant;
  enum resource resource;
  int64_t queued_ns;
  int64_t began;         /* when it was first made */
  int64_t in_line_since; /* when it was last refused because of the ceiling, or else `began` */
};

static bool is_worth_spinning(const struct request *request, int64_t now) {
  const struct tenant *tenant = request->tenant;
  bool waits_for_equal = request->resource == RESOURCE_COMPUTE && !tenant->is_below_higher_priority;
  return waits_for_equal && tenant->steps.is_launch_bound && now - request->in_line_since < TURN_SPIN;
}

/* The caller holds streams_lock. */
static struct verdict decide(struct request *request, int64_t now) {
  struct tenant *tenant = request->tenant;
  enum resource resource = request->resource;
  bool had_turn = tenant_has_turn(tenant, resource);

  /* During a turn the sampler's reading is fresh enough, unless a higher priority could be kept waiting. */
  bool is_first_try = now == request->began;
  if (!had_turn || !is_first_try || tenant->is_below_higher_priority) {
    tenant_read_table(tenant, share_remaining(tenant, now), now);
  }

  int64_t waits = waits_count;
  tenant->contender.is_between_steps |= waits != tenant->waits_seen;
  tenant->waits_seen = waits;

  /* A ceiling limits compute. Copies only divide the link. */
  struct verdict verdict = {.ticket = table_ticket_of(&tenant->table)};
  verdict.pause_left_ns = resource == RESOURCE_COMPUTE ? share_pause_left(tenant, now) : 0;

  if (verdict.pause_left_ns != 0) {
    turns_withdraw(&tenant->contender, resource, now);
    request->in_line_since = now;
  } else {
    verdict.may_launch = turns_request(&tenant->contender, tenant_view(tenant), resource, request->queued_ns,
                                       request->in_line_since, now);
  }

  if (!verdict.may_launch) {
    usage_observe(tenant, resource == RESOURCE_COMPUTE, now);
    verdict.is_draining = tenant->has_work[resource];
    verdict.spins_for_turn = is_worth_spinning(request, now);
    return verdict;
  }

  if (!had_turn && resource == RESOURCE_COMPUTE) {
    tenant->observed_at = now; /* its use of the GPU begins here, and not at the last sample */
  }
  tenant->contender.row.throttled_ns += (uint64_t)(now - request->began);
  if (!had_turn || !is_first_try) {
    tenant_publish(tenant, now);
  }
  return verdict;
}

static void wait_after(struct verdict verdict, int64_t queued_ns) {
  if (verdict.is_draining) {
    /* An estimate of 0 is one that has been overrun, and says nothing of when the work will end. */
    wait_at_most(queued_ns != 0 ? queued_ns : POLL_INTERVAL, POLL_INTERVAL);
  } else if (verdict.pause_left_ns != 0) {
    wait_at_most(verdict.pause_left_ns, LONGEST_SLEEP);
  } else if (verdict.spins_for_turn) {
    sched_yield();
  } else {
    table_wait(verdict.ticket, LONGEST_SLEEP);
  }
}

/* Blocks until the job is within its ceiling, and has the turn. Returns the time. */
static int64_t wait_for_turn(struct tracked_stream *stream, enum resource resource) {
  int64_t now = now_ns();
  struct request request = {.tenant = stream->tenant, .resource = resource, .began = now, .in_line_since = now};

  for (;; now = now_ns()) {
    request.queued_ns = queued_work(stream, now);

    lock_acquire(&streams_lock);
    struct verdict verdict = decide(&request, now);
    lock_release(&streams_lock);

    if (verdict.may_launch) {
      return now;
    }

    wait_after(verdict, request.queued_ns);
    if (verdict.is_draining) {
      waits_total_ns += now_ns() - now;
    }
  }
}

/* Counts the job's use up to this moment, so that a long launch is paced by all that came before it. */
static void update_budget(struct tenant *tenant) {
  lock_acquire(&streams_lock);
  usage_count(tenant, now_ns());
  lock_release(&streams_lock);
}

static bool try_to_join_batch(struct tracked_stream *stream, struct work work, const struct estimate *estimate) {
  bool is_plain_compute = work.resource == RESOURCE_COMPUTE && !work.may_wait;
  bool may_join = stream->tenant->joins_medium_work && is_plain_compute && estimate_allows_joining(estimate);
  return may_join && markers_join_batch(stream, max_i64(estimate_typical(estimate), 1));
}

void throttle_admit(struct tracked_stream *stream, CUstream handle, struct work work) {
  struct estimate estimate = costs_find(work);
  if (try_to_join_batch(stream, work, &estimate)) {
    return;
  }

  int saved_errno = errno;
  CUstreamCaptureMode mode = driver_relax_capture_mode();
  struct tenant *tenant = stream->tenant;

  if (tenant->ceiling && estimate.high_ns >= ESTIMATE_LONG_WORK) {
    update_budget(tenant);
  }

  bool is_preemptible = preemption_prepare(stream, work);
  markers_close(stream, handle);
  wait_for_queue(stream, is_preemptible);
  int64_t now = wait_for_turn(stream, work.resource);
  if (is_preemptible) {
    preemption_add_point(stream, handle);
  }

  estimate = costs_find(work); /* the waits may have timed it */
  bool may_batch = work.resource == RESOURCE_COMPUTE && estimate_allows_batching(&estimate);
  if (may_batch) {
    int64_t allowance_ns = limits_of(tenant, is_preemptible).batch_ns;
    markers_open_batch(stream, work, max_i64(estimate_typical(&estimate), 1), allowance_ns, now);
  } else {
    markers_open_single(stream, handle, queue_single_launch(work, &estimate), now);
  }

  /* A closed fast path makes admission_end record a marker where one is needed. It is opened before the captures are
   * read, so that one that begins at this moment cannot be missed. */
  stream->fast_path_open = may_batch;
  if (captures_are_active()) {
    stream->fast_path_open = false;
  }

  sampler_watch(stream);
  driver_restore_capture_mode(mode);
  errno = saved_errno;
}
