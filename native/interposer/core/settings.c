#include "settings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clock.h"
#include "presence.h"

#define FIRST_LINE "GORUN_SETTINGS=1\n"
#define FIXED_VARIABLE "GORUN_SETTINGS_FIXED"
#define MAX_TEXT 8192
#define FILE_MODE 0644

/* How long a process waits for a living member to restore a file that has been removed. */
#define RESTORE_TIMEOUT (1 * SECONDS)
#define RESTORE_POLL_INTERVAL (10 * MILLISECONDS)

static char path[PATH_MAX + 8];
static char job_text[MAX_TEXT];  /* the file as it was read; empty if there was none */
static char job_lines[MAX_TEXT]; /* the same, with a zero at the end of each line */
static char noted_text[MAX_TEXT];

static bool read_file(void) {
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
  if (fd < 0) {
    return false;
  }

  ssize_t length = read(fd, job_lines, MAX_TEXT - 1);
  close(fd);

  bool is_ours = length > 0 && strncmp(job_lines, FIRST_LINE, strlen(FIRST_LINE)) == 0;
  if (is_ours) {
    memcpy(job_text, job_lines, (size_t)length);
  }
  return length > 0;
}

void settings_load(const char *region_path) {
  snprintf(path, sizeof path, "%s.env", region_path);

  int64_t deadline = now_ns() + RESTORE_TIMEOUT;
  while (!read_file() && presence_outside_epoch(region_path, 0) && now_ns() < deadline) {
    sleep_ns(RESTORE_POLL_INTERVAL);
  }

  for (size_t i = 0; i < MAX_TEXT; i++) {
    job_lines[i] = job_text[i] == '\n' ? '\0' : job_text[i];
  }
}

static const char *unless_blank(const char *text) {
  bool is_blank = !text || text[strspn(text, " \t\r\n")] == '\0';
  return is_blank ? NULL : text;
}

const char *settings_own(const char *name) {
  return unless_blank(getenv(name));
}

const char *settings_of_job(const char *name) {
  size_t name_length = strlen(name);
  const char *end = job_lines + strlen(job_text);

  for (const char *line = job_lines; line < end; line += strlen(line) + 1) {
    if (strncmp(line, name, name_length) == 0 && line[name_length] == '=') {
      return unless_blank(line + name_length + 1);
    }
  }
  return NULL;
}

void settings_note(const char *name, const char *value) {
  if (noted_text[0] == '\0') {
    strcpy(noted_text, FIRST_LINE);
  }

  size_t length = strlen(noted_text);
  int value_length = (int)strcspn(value, "\n");
  int added = snprintf(noted_text + length, MAX_TEXT - length, "%s=%.*s\n", name, value_length, value);
  if ((size_t)added >= MAX_TEXT - length) {
    noted_text[length] = '\0'; /* half a value would be a wrong one */
  }
}

const char *settings_path(void) {
  return path;
}

/* The file arrives by rename, so that no reader sees a part of it. A failure costs only the inheritance. */
static void write_file(const char *text) {
  struct rlimit limit;
  size_t length = strlen(text);
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < length) {
    return; /* the write would kill the program with SIGXFSZ */
  }

  char temporary[sizeof path + 8];
  snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
  int fd = mkostemp(temporary, O_CLOEXEC);
  if (fd < 0) {
    return;
  }

  bool is_written = fchmod(fd, FILE_MODE) == 0 && write(fd, text, length) == (ssize_t)length;
  close(fd);
  if (!is_written || rename(temporary, path) != 0) {
    unlink(temporary);
  }
}

void settings_save(void) {
  if (path[0] == '\0' || settings_of_job(FIXED_VARIABLE) || strcmp(noted_text, job_text) == 0) {
    return;
  }

  write_file(noted_text);
  strcpy(job_text, noted_text);
}

void settings_restore(void) {
  if (path[0] == '\0') {
    return;
  }

  struct stat status;
  bool is_lost = lstat(path, &status) == 0 ? status.st_size == 0 : errno == ENOENT;
  if (is_lost) {
    write_file(job_text[0] != '\0' ? job_text : noted_text);
  }
}
