#include "waits.h"

_Atomic int64_t waits_count;
_Atomic int64_t waits_total_ns;
