#include "waits.h"

#include "streams.h"

_Atomic int64_t waits_count;
_Atomic int64_t waits_total_ns;
atomic_bool waits_close_fast_paths;

void waits_end_step(void) {
  waits_count++;

  if (waits_close_fast_paths) {
    lock_acquire(&streams_lock);
    streams_close_fast_paths(NULL);
    lock_release(&streams_lock);
  }
}
