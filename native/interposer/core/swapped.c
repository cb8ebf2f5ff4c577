#include "swapped.h"

#include "fork.h"

_Atomic int64_t swapped_bytes[MAX_GPUS];
_Atomic int64_t movable_bytes[MAX_GPUS];
_Atomic int64_t fixed_bytes[MAX_GPUS];
atomic_bool swap_is_contended;

static void forget_swapped(void) {
  swap_is_contended = false;
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    swapped_bytes[device] = 0;
    movable_bytes[device] = 0;
    fixed_bytes[device] = 0;
  }
}
AFTER_FORK(forget_swapped)
