/* A lane is a stream that has had launches under a compute limit.
 *
 * A launch only counts down its lane's allowance. When that runs out, or the lane has been closed,
 * the launching thread goes through the throttle. Time is measured apart from launches, by a thread
 * that samples whether each lane has work in flight; so it also sees when an idle program's last
 * work ends. Lanes are reused and never freed, so a thread may keep a pointer to one. */
#ifndef GORUN_LANES_H
#define GORUN_LANES_H

#include <pthread.h>

#include "driver_calls.h"
#include "gpu.h"

enum {
  MARKERS = 64
};

/* How far a lane's work has got. Markers are events recorded between batches of launches. */
struct progress {
  CUevent events[MARKERS];
  int launches[MARKERS];
  unsigned first, next; /* the markers not yet reached */
  int granted;          /* the allowance when it was last set */
  int batch;
  int64_t queued;        /* launches before unreached markers */
  int64_t cost;          /* the time in flight of a launch, of late; 0 until known */
  int64_t retired;       /* launches done since the cost was last taken ... */
  int64_t busy_ns;       /* ... and the lane's busy_ns then */
  int assisted;          /* launches let through during a hold ... */
  int64_t assisted_work; /* ... for the stuck work that began then */
};

struct lane {
  /* The launch path reads and writes these without ordering: a lost update only shifts a batch's end. */
  _Atomic(CUstream) stream; /* null once destroyed */
  _Atomic(CUcontext) context;
  atomic_bool open, launched;
  atomic_int allowance;

  const struct gpu *gpu; /* null if the device has no compute limit */
  pthread_t thread;      /* for a per-thread stream */
  _Atomic(CUevent) last_marker;
  _Atomic int64_t busy_ns;

  pthread_mutex_t lock; /* guards progress; held while its thread waits */
  struct progress progress;

  /* These need lanes_lock. */
  int64_t watch_until; /* 0 while the lane is idle */
  bool was_busy;
  struct lane *next;
};

/* Guards the list. The sampler holds it while it asks the driver, so a stream or a context is not
 * destroyed, and no capture begins, under its hands. */
extern pthread_mutex_t lanes_lock;
extern struct lane *lanes;
/* Captures under way. While there is one, asking after any stream could spoil it, so launches are
 * marked one by one and only markers are asked after. */
extern atomic_int captures;

/* *lane is null for a stream that the driver does not know. */
CUresult find_lane(CUstream stream, struct lane **lane);
/* Needs lanes_lock. */
void forget_lanes_of(CUcontext context);

/* sampler.c: makes sure that lanes are being sampled. */
bool start_sampling(void);
void wake_sampler(void);

/* throttle.c: waits until the lane may have another launch, and gives it a new allowance. */
void throttle(struct lane *lane, CUstream stream);
/* Records a marker after the lane's launches so far. */
void mark_lane(struct lane *lane, CUstream stream);

#endif
