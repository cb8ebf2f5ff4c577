/* This process as a tenant of one GPU: its row in the node table, and its state in the policy (policy/turns.h).
 *
 * The caller holds streams_lock (streams.h) for every function here, and to use any field that is not atomic. */
#ifndef GORUN_TENANT_H
#define GORUN_TENANT_H

#include "../core/gpu.h"
#include "policy/steps.h"
#include "table.h"

struct tenant {
  CUdevice device;
  char uuid[GPU_UUID_BYTES];
  _Atomic(const struct gpu *) ceiling; /* the GPU with its budget, if the job's share is a ceiling; else null */

  struct contender contender;
  struct table table;
  bool shares_device; /* false for a device that no other process can use, which needs no table */
  int64_t checked_at; /* when the table was last found in place */

  struct row published; /* the row as it was last written */
  int64_t published_at;

  int64_t observed_at;           /* its use of the GPU has been counted up to here */
  int64_t waited_at;             /* when its work last waited for a peer; 0 if never */
  bool has_work[RESOURCE_COUNT]; /* at the last observation */
  bool is_preempted;             /* the same, of work that has been stopped for a higher priority */
  bool is_launching;             /* it made short launches between the last two observations */

  bool is_below_higher_priority; /* when the table was last read */

  struct steps steps;
  int64_t waits_seen;        /* waits_count, when a launch last asked for a turn */
  int64_t busy_ns;           /* in all */
  int64_t turn_ns;           /* in all, with the turn to compute */
  _Atomic int64_t queued_ns; /* the estimates of all the compute that it has launched */

  /* How far ahead its streams may launch (struct queue_limits), as of the last observation. */
  _Atomic int64_t queue_limit_ns;
  _Atomic int64_t batch_limit_ns;
  atomic_bool joins_medium_work;
  atomic_bool allows_preemption;
};

/* False while no tenant of this process's GPUs needs scheduling. Launches then go straight to the driver. It is
 * true at first, so that the first launch joins the table. Any thread may read it. */
extern __attribute__((visibility("hidden"))) atomic_bool tenant_is_scheduled;

/* Reports whether other processes can use a device. */
bool tenant_device_is_shared(CUdevice device);

/* Returns this process's tenant on a device, or null if it has not joined. */
struct tenant *tenant_of(CUdevice device);

/* Returns the tenant on a device, and registers it in the node table if it is new. gpu is null if the device has no
 * limits. Returns null if the host is out of memory, or the driver does not know the device. */
struct tenant *tenant_join(CUdevice device, const struct gpu *gpu, int64_t now);

/* Takes the share and the priority that are in force now. */
void tenant_apply_limits(struct tenant *tenant, const struct gpu *gpu);

/* Reads the table, and sets the queue limits from it. */
void tenant_read_table(struct tenant *tenant, int64_t budget_ns, int64_t now);

/* Writes the row if others need to see it, and wakes them if they must now give way, or may go on. */
void tenant_publish(struct tenant *tenant, int64_t now);

/* Opens the table again if it has been removed or replaced. It looks only now and then. */
void tenant_check_table(struct tenant *tenant, int64_t now);

static inline struct table_view tenant_view(const struct tenant *tenant) {
  return table_view_of(&tenant->table);
}

static inline bool tenant_has_turn(const struct tenant *tenant, enum resource resource) {
  return tenant->contender.memory[resource].has_turn;
}

#endif
