/* A file that this process keeps open and locked, so that others can tell that it is in use. The kernel drops the lock
 * when the process dies, and the file is then litter that anyone may remove.
 *
 * The caller serialises the calls for one file. */
#ifndef GORUN_HELD_FILE_H
#define GORUN_HELD_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct held_file {
  char path[PATH_MAX]; /* set by the caller */
  bool is_open;
  int fd;
  dev_t device; /* of the file that fd was opened on */
  ino_t inode;
};

/* Opens the file for reading and writing, with extra flags such as O_CREAT, and gives it this mode. Returns false if it
 * cannot, or if the file is not a regular one of this user's. The caller takes the lock. */
bool held_file_open(struct held_file *file, int flags, mode_t mode);

/* Like held_file_open, for a file that any user may have made, and may write. It sets errno on failure. */
bool held_file_open_shared(struct held_file *file);

/* Reports whether the file is open, and its path still leads to it. */
bool held_file_is_in_place(const struct held_file *file);

/* Reports whether anyone else has a lock on it. */
bool held_file_has_other_holder(const struct held_file *file);

void held_file_close(struct held_file *file);

/* Removes the files in a directory whose names end in the suffix, and which nobody holds. */
void held_file_sweep(const char *dir, const char *suffix);

#endif
