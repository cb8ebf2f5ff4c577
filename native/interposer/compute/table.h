/* A GPU's node table: the file in the node directory where each process that uses the GPU publishes a row
 * (policy/row.h). It is named GPU-<uuid>.v1.table, and holds a header of 256 bytes and then the rows.
 *
 * Any tenant can overwrite, truncate or remove it. So it is read and written with system calls, which cannot fault as a
 * mapping would, and each process keeps rewriting its own row, which heals the file. A process owns row N by holding a
 * lock on byte N. The kernel drops that lock when it dies.
 *
 * The caller serialises the calls for one table, except to table_wait. */
#ifndef GORUN_TABLE_H
#define GORUN_TABLE_H

#include <limits.h>
#include <sys/types.h>

#include "policy/turns.h"

#define TABLE_MAX_ROWS 1024

struct table_header {
  uint32_t generation; /* changes when a turn ends or preempts others; a futex that waiting processes sleep on */
  uint8_t reserved[sizeof(struct row) - sizeof(uint32_t)];
};

struct table_file {
  struct table_header header;
  struct row rows[TABLE_MAX_ROWS];
};

/* All zeroes is a table that is not open, which reads as empty and ignores writes. */
struct table {
  bool is_open;
  int fd;
  dev_t device; /* of the file that fd was opened on */
  ino_t inode;
  int own_index;           /* -1 for a reader */
  uint32_t *futex;         /* the header, mapped only for the kernel to look at */
  struct table_file *copy; /* as last read; never freed */
  int rows_read;
  char path[PATH_MAX];
};

/* What table_wait needs, taken while the table was locked. */
struct table_ticket {
  uint32_t *futex;
  uint32_t generation;
};

/* Opens the table of the GPU with this UUID, and takes a row. Returns null, or a description of the problem with
 * table->path. */
const char *table_open(struct table *table, const char *uuid);

/* Is like table_open, but takes no row. Nothing may be written to such a table. */
const char *table_open_as_reader(struct table *table, const char *uuid);

/* Looks now and then whether the table is open, and its path still leads to the same file. If not, it closes the table
 * and returns true. The caller keeps *checked_at, which is 0 if it has never looked. */
bool table_needs_opening(struct table *table, int64_t *checked_at, int64_t now);

/* Closes a table in a forked child, and leaves the parent's row alone. */
void table_close_inherited(struct table *table);

/* Reports whether a living process owns the row at this index. */
bool table_row_is_owned(const struct table *table, int index);

/* Reads the file again. */
void table_read(struct table *table);

/* Returns the rows as they were last read. */
struct table_view table_view_of(const struct table *table);

void table_write_row(struct table *table, const struct row *row);

/* Wakes every process in table_wait. */
void table_wake(struct table *table, int64_t now);

struct table_ticket table_ticket_of(const struct table *table);

/* Sleeps for the timeout, or until a table_wake that came after the ticket's table_read. */
void table_wait(struct table_ticket ticket, int64_t timeout_ns);

#endif
