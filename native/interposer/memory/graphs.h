/* Memory that graphs allocate. The driver takes it when a graph is launched, where the cap has no hook. So each
 * graph's peak is reserved when it is instantiated. A GPU counts the sum of those peaks or what the driver has really
 * allocated, whichever is more. */
#ifndef GORUN_GRAPHS_H
#define GORUN_GRAPHS_H

#include "account.h"

/* Reserves a graph's peak. Returns false if the limit has no room for it. */
bool graphs_try_reserve(const struct gpu *gpu, uint64_t bytes);

/* Withdraws a reservation whose graph could not be instantiated. */
void graphs_cancel(const struct gpu *gpu, uint64_t bytes);

/* Assigns a reservation to its executable graph. */
void graphs_assign(const struct gpu *gpu, uint64_t bytes, CUgraphExec exec);

/* Withdraws an executable graph's reservations on every GPU, before it is destroyed. */
void graphs_release(CUgraphExec exec);

/* Counts what the driver has allocated for graphs now. With trim, it first returns what it does not use. */
void graphs_refresh(const struct gpu *gpu, bool trim);

#endif
