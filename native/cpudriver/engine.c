/* Work on a shared device. Host code cannot be preempted as a GPU's kernels are. So work starts in its process's time
 * slice and runs to its end, and then its stream waits until the process has had the engine for as long as that took.
 * Events and synchronisation therefore see the timing of a GPU, and a kernel that waits never keeps its peer out. */
#include "engine.h"

#include "claim.h"
#include "device.h"

static __thread struct claim *thread_claim;

void engine_release_shared(void) {
  if (thread_claim) {
    claim_release(thread_claim);
    thread_claim = NULL;
  }
}

static struct claim *claim_for_thread(CUdevice device, enum engine engine) {
  struct claim *claim = claim_of(device_physical_index(device), engine);
  if (claim != thread_claim) {
    engine_release_shared();
    claim_take(claim);
    thread_claim = claim;
  }
  return claim;
}

/* Returns how long a copy occupies the link, however fast the host's memory is. */
static int64_t transfer_us(const struct work *work) {
  return (int64_t)(1e6 * (double)work->link_bytes / (double)device_link_bytes_per_second());
}

static void run_in_slices(struct claim *claim, const struct work *work) {
  struct progress start = claim_wait_for_turn(claim);
  work->kernel->run(work->threads, work->args);

  /* On a GPU such a kernel spins, and ends in its first slice after what it waits for. */
  if (work->kernel->background == HOST_KERNEL_WAITS) {
    claim_wait_for_turn(claim);
    return;
  }

  /* Time in which the process was stopped is not the kernel's. */
  struct progress end = claim_progress(claim);
  int64_t duration_us = (end.now_us - start.now_us) - (end.lapsed_us - start.lapsed_us);
  if (duration_us < transfer_us(work)) {
    duration_us = transfer_us(work);
  }
  claim_wait_until_served(claim, start.served_us + duration_us);
}

void engine_run_shared(CUdevice device, const struct work *work) {
  switch (work->engine) {
  case ENGINE_COMPUTE:
    run_in_slices(claim_for_thread(device, work->engine), work);
    break;

  /* A process's kernels may overlap, but a direction of the link carries one copy at a time. */
  case ENGINE_COPY_TO_DEVICE:
  case ENGINE_COPY_TO_HOST:
    claim_lock_engine(claim_for_thread(device, work->engine));
    run_in_slices(thread_claim, work);
    claim_unlock_engine(thread_claim);
    break;

  case ENGINE_WAIT:
    engine_release_shared();
    work->kernel->run(work->threads, work->args);
    break;

  case ENGINE_NONE:
  case ENGINE_GRAPH:
    work->kernel->run(work->threads, work->args);
    break;
  }
}
