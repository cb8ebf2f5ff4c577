#include "tenant.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../core/changes.h"
#include "../core/fork.h"
#include "../core/identity.h"
#include "../core/log.h"
#include "../core/swapped.h"

/* A row is rewritten well before its leases run out: often while it claims anything, and seldom otherwise. */
#define CLAIM_RENEWAL (LEASE_DURATION / 4)
#define REGISTRATION_RENEWAL (LEASE_REGISTRATION / 4)

#define CPU_DRIVER_NAME "gorun CPU"

atomic_bool tenant_is_scheduled = true;

static struct tenant *tenants[MAX_GPUS];

/* The child joins with a row of its own. */
static void forget_tenants(void) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    if (tenants[device]) {
      table_close_inherited(&tenants[device]->table);
      tenants[device] = NULL;
    }
  }
  tenant_is_scheduled = true;
}
AFTER_FORK(forget_tenants)

struct tenant *tenant_of(CUdevice device) {
  return tenants[device];
}

/* Returns a number that is the same for the processes of one job: those that name the same cache file. Unrelated
 * processes share the default path, so those that started with different settings count as different tenants. */
static uint64_t tenant_key(const struct gpu *gpu) {
  const struct config *config = config_get();
  uint64_t percent = gpu ? (uint64_t)gpu->configured.compute_percent : 0;
  uint64_t settings = (uint64_t)config->priority << 32 | percent << 8 | config->has_priority << 1 | config->bursts;
  return hash_u64(identity_of_cache() ^ hash_u64(settings));
}

static struct row describe_self(const struct gpu *gpu) {
  struct row row = {.magic = ROW_MAGIC, .tenant = tenant_key(gpu), .pid = getpid(), .uid = getuid()};

  const char *name = identity_name();
  memcpy(row.name, name, strnlen(name, sizeof row.name));
  return row;
}

void tenant_apply_limits(struct tenant *tenant, const struct gpu *gpu) {
  struct row *row = &tenant->contender.row;
  row->priority = changes_priority();
  row->share_percent = gpu ? gpu->limits.compute_percent : 0;
  if (row->share_percent != 0 || changes_have_priority() || config_get()->bursts) {
    row->flags |= ROW_WANTS_SCHEDULING;
  }

  bool bursts = changes_allow_burst();
  row->flags = bursts ? row->flags | ROW_BURSTS : row->flags & ~ROW_BURSTS;
  tenant->ceiling = row->share_percent != 0 && !bursts ? gpu : NULL;
  tenant->published_at = 0;
}

/* A device of the CPU driver belongs to its process alone, unless it is told otherwise. Such devices all have the same
 * UUID, so in the default table unrelated jobs would take turns for nothing. */
bool tenant_device_is_shared(CUdevice device) {
  char name[sizeof CPU_DRIVER_NAME] = "";
  REAL(cuDeviceGetName, name, sizeof name, device);

  bool is_cpu_driver = strncmp(name, CPU_DRIVER_NAME, strlen(CPU_DRIVER_NAME)) == 0;
  return !is_cpu_driver || getenv("GORUN_CPU_DEVICE_DIR") || config_get()->node_dir[0] != '\0';
}

static void open_table(struct tenant *tenant) {
  const char *problem = table_open(&tenant->table, tenant->uuid);
  if (!problem) {
    return;
  }

  /* A job that asked for nothing has lost nothing that it knows of. */
  bool has_asked = tenant->contender.row.flags & ROW_WANTS_SCHEDULING;
  log_message(has_asked ? LOG_WARNING : LOG_INFO,
              "cannot use %s: %s; this job keeps its limits but takes no turns with others, until " CONFIG_NODE_VARIABLE
              " names a directory that all of them can write",
              tenant->table.path, problem);
}

struct tenant *tenant_join(CUdevice device, const struct gpu *gpu, int64_t now) {
  if (tenants[device]) {
    return tenants[device];
  }

  struct tenant *tenant = calloc(1, sizeof *tenant);
  if (!tenant || !gpu_read_uuid(device, tenant->uuid)) {
    free(tenant);
    return NULL;
  }

  tenant->device = device;
  tenant->contender.row = describe_self(gpu);
  tenant_apply_limits(tenant, gpu);
  tenant->shares_device = tenant_device_is_shared(device);
  tenant->checked_at = now;
  if (tenant->shares_device) {
    open_table(tenant);
  }

  tenant_read_table(tenant, 0, now);
  tenant_publish(tenant, now);
  tenants[device] = tenant;
  return tenant;
}

void tenant_check_table(struct tenant *tenant, int64_t now) {
  if (tenant->shares_device && table_needs_opening(&tenant->table, &tenant->checked_at, now)) {
    table_open(&tenant->table, tenant->uuid); /* if it fails, the next check tries again */
    tenant->published_at = 0;
  }
}

void tenant_read_table(struct tenant *tenant, int64_t budget_ns, int64_t now) {
  table_read(&tenant->table);

  enum queue_company company = neighbours_company(&tenant->contender.row, tenant_view(tenant), now);
  struct queue_limits limits = queue_choose_limits(company, budget_ns);
  tenant->is_below_higher_priority = company == QUEUE_BELOW_HIGHER_PRIORITY;
  tenant->allows_preemption = neighbours_allow_preemption(&tenant->contender.row, tenant_view(tenant), now);
  tenant->queue_limit_ns = limits.queued_ns;
  tenant->batch_limit_ns = limits.batch_ns;
  tenant->joins_medium_work = limits.joins_medium_work;
}

/* What has become of a row since it was last written. */
struct row_change {
  bool has_claim;
  bool has_new_claim;
  bool has_freed_claim;
  bool has_swapped; /* in or out */
};

static struct row_change compare_rows(const struct row *before, const struct row *after) {
  struct row_change change = {.has_swapped = (before->flags ^ after->flags) & ROW_IS_SWAPPED_OUT};

  for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
    bool was_running = before->claims[resource].running_until != 0;
    bool was_waiting = before->claims[resource].waiting_until != 0;
    bool is_running = after->claims[resource].running_until != 0;
    bool is_waiting = after->claims[resource].waiting_until != 0;

    change.has_claim |= is_running || is_waiting;
    change.has_new_claim |= (is_running && !was_running) || is_waiting != was_waiting;
    change.has_freed_claim |= !is_running && (was_running || (was_waiting && !is_waiting));
  }
  return change;
}

void tenant_publish(struct tenant *tenant, int64_t now) {
  struct row *row = &tenant->contender.row;
  bool is_swapped_out = swapped_bytes[tenant->device] != 0;
  row->flags = is_swapped_out ? row->flags | ROW_IS_SWAPPED_OUT : row->flags & ~ROW_IS_SWAPPED_OUT;

  struct row_change change = compare_rows(&tenant->published, row);
  bool is_contended = neighbours_are_contending(&tenant->contender.row, tenant_view(tenant), now);

  /* Under contention the others decide by its virtual time, so that must be fresh. */
  int64_t renewal_ns = change.has_claim ? CLAIM_RENEWAL : REGISTRATION_RENEWAL;
  bool is_due = now - tenant->published_at >= renewal_ns || (change.has_claim && is_contended);
  if (!is_due && !change.has_new_claim && !change.has_freed_claim && !change.has_swapped) {
    return;
  }

  row->registered_until = now + LEASE_REGISTRATION;
  table_write_row(&tenant->table, row);
  tenant->published = *row;
  tenant->published_at = now;

  bool preempts =
      change.has_new_claim && neighbours_have_lower_priority(&tenant->contender.row, tenant_view(tenant), now);
  if (preempts || (change.has_freed_claim && is_contended)) {
    table_wake(&tenant->table, now);
  }
}
