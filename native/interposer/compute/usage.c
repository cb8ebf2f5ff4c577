#include "usage.h"

#include "markers.h"
#include "policy/sampling.h"
#include "share.h"
#include "waits.h"

/* One sample of all of a tenant's streams. */
struct sample {
  bool any_watched;
  bool any_launched; /* through the fast path, since the last sample */
  bool any_waiting;
  bool any_preempted;
  bool is_working[RESOURCE_COUNT];
  bool is_late[RESOURCE_COUNT];
  int64_t expected_end;
};

static void update_status(struct tracked_stream *stream, bool launched, int64_t now) {
  bool has_launched = launched && stream->fast_path_open;

  /* One burst of launches may have been the last, so it takes two to leave the driver alone. */
  bool keeps_launching = has_launched && stream->has_launched;
  stream->has_launched = has_launched;

  if (!keeps_launching || now - stream->status_at >= SAMPLING_LAUNCHING_INTERVAL) {
    markers_sample(stream, now);
    stream->status_at = now;
  }
}

static void sample_stream(struct tracked_stream *stream, struct sample *sample, int64_t now) {
  bool launched = stream->launched && atomic_exchange(&stream->launched, false);
  if (launched && stream->context) {
    stream->watch_until = now + SAMPLING_WATCH_DURATION;
  }
  if (stream->watch_until == 0) {
    return;
  }

  update_status(stream, launched, now);
  struct stream_status status = stream->status;

  if (status.progress != QUEUE_IDLE) {
    stream->watch_until = now + SAMPLING_WATCH_DURATION;
  } else if (stream->watch_until < now) {
    stream->watch_until = 0;
  }

  sample->any_launched |= stream->has_launched;
  sample->any_watched = true;
  sample->any_waiting |= status.progress == QUEUE_WAITING;
  sample->any_preempted |= status.progress == QUEUE_PREEMPTED;
  sample->is_working[status.resource] |= status.progress == QUEUE_WORKING;
  sample->is_late[status.resource] |= status.progress == QUEUE_LATE;
  sample->expected_end = max_i64(sample->expected_end, status.expected_end);
}

static struct sample sample_streams(const struct tenant *tenant, int64_t now) {
  struct sample sample = {0};
  for (struct tracked_stream *stream = streams_head; stream; stream = stream->next) {
    if (stream->tenant == tenant) {
      sample_stream(stream, &sample, now);
    }
  }

  /* Waiting for a peer is no use of the GPU. Counting it would earn a pause, for which the peer would wait in turn, and
   * longer still. A stream that is late beside one that waits is most likely queued behind it. */
  for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
    sample.is_working[resource] |= sample.is_late[resource] && !sample.any_waiting;
  }
  return sample;
}

static void count_compute(struct tenant *tenant, const struct sample *sample, int64_t now) {
  int64_t elapsed_ns = clamp_i64(now - tenant->observed_at, 0, SAMPLING_MAX_GAP);
  bool is_busy = sample->is_working[RESOURCE_COMPUTE];
  int64_t busy_ns = sampling_busy_time(tenant->observed_at, is_busy, sample->expected_end, now);

  struct running running = {.own = 1, .all = 1};
  if (busy_ns != 0) {
    running = turns_running(&tenant->contender, tenant_view(tenant), RESOURCE_COMPUTE, now);
  }

  int64_t own_ns = busy_ns * running.own / running.all;
  share_report(tenant, is_busy, turns_charged_time(&tenant->contender, tenant_view(tenant), own_ns, now), now);
  tenant->contender.row.used_ns += (uint64_t)(busy_ns / running.all);

  /* A launch that is waiting for its turn counts this time itself. */
  if (sample->any_preempted && !tenant->contender.memory[RESOURCE_COMPUTE].is_waiting) {
    tenant->contender.row.throttled_ns += (uint64_t)elapsed_ns;
  }

  turns_note_work(&tenant->contender, RESOURCE_COMPUTE, min_i64(sample->expected_end, now));
  tenant->turn_ns += tenant_has_turn(tenant, RESOURCE_COMPUTE) ? elapsed_ns : busy_ns;
  tenant->busy_ns += busy_ns;
  tenant->observed_at = now;
  if (sample->any_waiting) {
    tenant->waited_at = now;
  }
}

static void describe_steps(struct tenant *tenant, int64_t now) {
  struct step_totals totals = {
      .waits = waits_count,
      .queued_ns = tenant->queued_ns,
      .turn_ns = tenant->turn_ns,
      .busy_ns = tenant->busy_ns,
      .blocked_ns = waits_total_ns,
  };
  steps_update(&tenant->steps, totals, now);
  turns_describe_steps(&tenant->contender, &tenant->steps);
}

void usage_count(struct tenant *tenant, int64_t now) {
  struct sample sample = sample_streams(tenant, now);
  count_compute(tenant, &sample, now);
}

bool usage_observe(struct tenant *tenant, bool is_blocked, int64_t now) {
  struct sample sample = sample_streams(tenant, now);
  count_compute(tenant, &sample, now);
  describe_steps(tenant, now);
  bool is_paused = share_pause_left(tenant, now) != 0;
  tenant->is_launching = sample.any_launched;
  tenant->is_preempted = sample.any_preempted;

  for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
    bool is_compute = resource == RESOURCE_COMPUTE;
    bool cannot_launch = is_compute && (is_blocked || is_paused);
    bool is_launching = is_compute && sample.any_launched && !cannot_launch && tenant_has_turn(tenant, resource);

    tenant->has_work[resource] = sample.is_working[resource];
    turns_update(&tenant->contender, tenant_view(tenant), resource, sample.is_working[resource] || is_launching,
                 cannot_launch, now);
  }

  if (is_paused || !turns_may_continue(&tenant->contender, tenant_view(tenant), RESOURCE_COMPUTE, now)) {
    streams_close_fast_paths(tenant);
  }

  tenant_publish(tenant, now);
  return sample.any_watched;
}
