/* The limits that `gorun gpu limit` has changed while the job runs. They win over the variables, on every GPU.
 *
 * They are in the file ID.v1.limits of the private directory (private_dir.h), and not in the node directory, where a
 * neighbour could write them. Each of the job's processes holds the file, and a file that nobody holds is ignored. So a
 * process that joins the job inherits the changes, and a later run does not. */
#ifndef GORUN_CHANGES_H
#define GORUN_CHANGES_H

#include "config.h"

#define CHANGES_MAGIC 0x316d696c726f67ULL /* "gorlim1" */

/* The file's content. This is a stored format, version 1, which internal/tenants writes. It is native-endian. */
struct changes {
  uint64_t magic;
  uint64_t job;    /* identity_of_job */
  uint64_t serial; /* rises with each change */

  /* Each of these is 0 if it has not been changed. */
  uint64_t memory_bytes;
  uint32_t compute_percent;   /* 100 removes the limit */
  uint32_t priority_plus_one; /* 1 is high */
};

_Static_assert(sizeof(struct changes) == 40, "the changes are a stored format");

/* Returns the changes as they were last read. */
struct changes changes_get(void);

/* Reads the file, if a process of the job holds it. It writes nothing. */
void changes_read(void);

/* Like changes_read, but also holds the file, and writes it again if it has been removed or spoiled. */
void changes_hold(void);

/* Lets go of the file, and removes it if no other process holds it. */
void changes_release(void);

/* Returns a GPU's limits with the changes applied. A GPU without a memory limit gets none: nothing has been counted. */
struct limits changes_apply(struct limits configured);

/* Returns the priority in force: 0 is high, 1 normal and 2 low. */
int changes_priority(void);

/* Reports whether the job has asked for a priority, by its variables or by a change. */
bool changes_have_priority(void);

/* Sets whether HAMi's monitor lets the job exceed its compute limit. Returns true if that is a change. */
bool changes_lift_ceiling(bool is_lifted);

/* Reports whether the job's share is a guarantee and not a ceiling, by its variables or by HAMi's monitor. */
bool changes_allow_burst(void);

/* Reports whether the job has had a compute limit on any GPU, or bursts. */
bool changes_have_share(void);

/* Like config_has_any_limit and config_wants_scheduling, with the changes applied. */
bool changes_have_any_limit(void);
bool changes_want_scheduling(void);

#endif
