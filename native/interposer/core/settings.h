/* The job's settings file, from which a process that has lost a variable inherits it. Its path is the region's with
 * ".env" added, and it is text:
 *
 *     GORUN_SETTINGS=1
 *     CUDA_DEVICE_MEMORY_LIMIT=16g
 *
 * gorun writes it before the job starts, with GORUN_SETTINGS_FIXED=1. Without that line, a process that joins the job
 * while it has no other member replaces the file with its own settings. */
#ifndef GORUN_SETTINGS_H
#define GORUN_SETTINGS_H

/* Reads the file. It is called once, before anything else here. Without that call nothing is inherited or saved. */
void settings_load(const char *region_path);

/* Returns this process's value of a variable, or null if it is unset or blank. */
const char *settings_own(const char *name);

/* Returns the job's value of a variable, or null. */
const char *settings_of_job(const char *name);

/* Notes a value that this process goes by, for settings_save. */
void settings_note(const char *name, const char *value);

/* Returns the file's path. */
const char *settings_path(void);

/* Replaces the file with what has been noted, unless gorun wrote it. The caller serialises this and the next. */
void settings_save(void);

/* Writes the file again if it is missing or empty. */
void settings_restore(void);

#endif
