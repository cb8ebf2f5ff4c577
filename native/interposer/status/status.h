/* This process's side of `gorun gpu`: a thread that publishes its figures, and applies changes to its limits.
 *
 * The figures go in a status file (record.h) in the node directory. The process holds a POSIX lock on it, which tells a
 * reader that the process lives, even if it is stopped, and gives its PID in the reader's own namespace. Nothing in the
 * library reads a status file, so whatever is done to one changes no limit. */
#ifndef GORUN_STATUS_H
#define GORUN_STATUS_H

/* Starts the thread, unless this process has. The driver must be initialised. The program runs on if this fails. */
void status_start(void);

#endif
