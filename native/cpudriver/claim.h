/* This process's claims on the engines of shared devices, and the time that it is given on them.
 *
 * No process runs the schedule. It is a function of the claims and the clock (slice.h), and whoever looks at an engine
 * brings it up to date with compare-and-swap. A claim is a lease that a thread of its process renews, so a process that
 * is killed or stopped drops out of the rotation within CLAIM_LEASE_US. */
#ifndef GORUN_CPUDRIVER_CLAIM_H
#define GORUN_CPUDRIVER_CLAIM_H

#include <stdbool.h>
#include <stdint.h>

enum {
  CLAIM_LEASE_US = 20000
};

/* One engine of one device. The process claims it for as long as any of its threads does. */
struct claim;

/* How far this process has got on an engine. */
struct progress {
  int64_t now_us;
  int64_t served_us; /* for how long it has had the engine, in all */
  int64_t lapsed_us; /* for how long it has been out of the rotation while it had work, in all */
};

/* `engine` is below DEVICE_FILE_ENGINES. */
struct claim *claim_of(int physical, int engine);

/* Every claim_take needs a claim_release. The functions after these two may be called only between them. */
void claim_take(struct claim *claim);
void claim_release(struct claim *claim);

/* Also renews the claim, so that a stop that has just ended is counted. */
struct progress claim_progress(struct claim *claim);

/* Blocks until the process has the engine, or has had it since the call. */
struct progress claim_wait_for_turn(struct claim *claim);

/* Blocks until the process has had the engine for so long in all. */
void claim_wait_until_served(struct claim *claim, int64_t served_us);

/* Keeps the process's other threads off an engine that does one thing at a time. */
void claim_lock_engine(struct claim *claim);
void claim_unlock_engine(struct claim *claim);

#endif
