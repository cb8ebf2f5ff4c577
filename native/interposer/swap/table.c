#include "table.h"

#include <string.h>
#include <unistd.h>

#include "../core/arithmetic.h"
#include "../core/clock.h"
#include "../core/fork.h"
#include "../core/identity.h"
#include "../core/lock.h"
#include "../core/log.h"

#define TABLE_NAME "swap"

/* The driver frees a dead process's memory a while after its row is free. Until then that memory is only late. */
#define TEARDOWN_TIME (2 * SECONDS)

_Static_assert(sizeof(struct swap_row) == sizeof(struct row), "the two tables have one layout");

/* An open table owns one row. So there is one for each device, and one more, with an empty row, for reading. */
struct opening {
  struct table table;
  int64_t checked_at;
};

static struct lock table_lock = LOCK_INITIALIZER(LOCK_SWAP_TABLE);
static struct opening reader;
static struct opening writers[MAX_GPUS];
static _Atomic uint64_t job_key;

static void forget_opening(struct opening *opening) {
  if (opening->checked_at != 0) {
    opening->checked_at = 0;
    table_close_inherited(&opening->table);
  }
}

static void forget_table(void) {
  forget_opening(&reader);
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    forget_opening(&writers[device]);
  }
  job_key = 0;
  lock_reset(&table_lock);
}
AFTER_FORK(forget_table)

/* Unrelated programs share the default cache path, and must still give way to each other. */
uint64_t swap_table_job_key(void) {
  if (job_key == 0) {
    uint64_t own_key = hash_u64((uint64_t)now_ns() ^ hash_u64((uint64_t)getpid()));
    uint64_t unset = 0;
    atomic_compare_exchange_strong(&job_key, &unset, config_get()->has_default_cache ? own_key : identity_of_cache());
  }
  return job_key;
}

uint64_t swap_table_gpu_key(const char *uuid) {
  return region_gpu_key(uuid);
}

/* Opens the file, if it is not open or has been replaced. It looks only now and then. */
static void keep_open_locked(struct opening *opening, int64_t now) {
  bool is_first_time = opening->checked_at == 0;
  if (!table_needs_opening(&opening->table, &opening->checked_at, now)) {
    return;
  }

  const char *problem = table_open(&opening->table, TABLE_NAME);
  if (problem && is_first_time && opening == &reader) {
    log_message(LOG_WARNING,
                "cannot use %s: %s; this job swaps with no other, until " CONFIG_NODE_VARIABLE
                " names a directory that all of them can write",
                opening->table.path, problem);
  }
  table_write_row(&opening->table, &(struct row){0}); /* over a dead process's, which would look stopped */
}

static bool is_own_row_locked(int index) {
  for (CUdevice device = 0; device < MAX_GPUS; device++) {
    const struct table *own = &writers[device].table;
    if (own->is_open && own->inode == reader.table.inode && own->own_index == index) {
      return true;
    }
  }
  return false;
}

/* Copies out a row, and reports whether it counts. */
static bool take_row_locked(int index, struct swap_row *row, int64_t now) {
  memcpy(row, &reader.table.copy->rows[index], sizeof *row);
  if (!swap_row_is_valid(row, now) || is_own_row_locked(index)) {
    return false;
  }
  if (now < row->alive_until) {
    return true;
  }

  row->phase = SWAP_STOPPED;
  row->waiting_since = 0;
  return now - row->alive_until < TEARDOWN_TIME || table_row_is_owned(&reader.table, index);
}

void swap_table_read(struct swap_snapshot *snapshot) {
  lock_acquire(&table_lock);
  keep_open_locked(&reader, now_ns());
  table_read(&reader.table);

  snapshot->now = now_ns();
  snapshot->ticket = table_ticket_of(&reader.table);
  snapshot->other_count = 0;
  for (int index = 0; index < reader.table.rows_read; index++) {
    snapshot->other_count += take_row_locked(index, &snapshot->rows[MAX_GPUS + snapshot->other_count], snapshot->now);
  }
  lock_release(&table_lock);
}

struct swap_view swap_table_view(struct swap_snapshot *snapshot, const struct swap_row *own_rows, int own_count) {
  struct swap_row *first = &snapshot->rows[MAX_GPUS - own_count];
  for (int i = 0; i < own_count; i++) {
    first[i] = own_rows[i];
  }
  return (struct swap_view){.rows = first, .count = own_count + snapshot->other_count, .now = snapshot->now};
}

void swap_table_write(CUdevice device, const struct swap_row *row) {
  struct row bytes;
  memcpy(&bytes, row, sizeof bytes);

  lock_acquire(&table_lock);
  keep_open_locked(&writers[device], now_ns());
  table_write_row(&writers[device].table, &bytes);
  lock_release(&table_lock);
}

void swap_table_wake(void) {
  lock_acquire(&table_lock);
  table_wake(&reader.table, now_ns());
  lock_release(&table_lock);
}
