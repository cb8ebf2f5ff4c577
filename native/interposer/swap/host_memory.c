#include "host_memory.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../core/arithmetic.h"

#define MAX_TEXT 8192
#define UNKNOWN (-1)
#define UNLIMITED (1LL << 48)

/* Where one version of cgroups keeps its figures. */
struct cgroup_files {
  const char *controller; /* as it appears in /proc/self/cgroup */
  const char *mount;
  const char *limit;
  const char *usage;
  const char *cached[2]; /* in memory.stat */
};

static const struct cgroup_files versions[] = {
    {"0::", "/sys/fs/cgroup", "/memory.max", "/memory.current", {"\ninactive_file ", "\nactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "/memory.limit_in_bytes",
     "/memory.usage_in_bytes",
     {"\ntotal_inactive_file ", "\ntotal_active_file "}},
};

/* The text is empty if the file cannot be read. */
static void read_text(const char *dir, const char *name, char text[MAX_TEXT]) {
  char path[2 * PATH_MAX];
  snprintf(path, sizeof path, "%s%s", dir, name);

  int fd = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t length = fd >= 0 ? read(fd, text, MAX_TEXT - 1) : 0;
  text[length > 0 ? length : 0] = '\0';
  if (fd >= 0) {
    close(fd);
  }
}

/* Returns the number that follows a label, or UNKNOWN. */
static int64_t number_after(const char *text, const char *label) {
  const char *found = strstr(text, label);
  if (!found) {
    return UNKNOWN;
  }

  char *end;
  const char *digits = found + strlen(label);
  int64_t number = strtoll(digits, &end, 10);
  return end != digits ? min_i64(number, UNLIMITED) : UNKNOWN;
}

static void apply_cgroup(struct host_memory *host, const struct cgroup_files *files, const char *dir) {
  char text[MAX_TEXT];
  read_text(dir, files->limit, text);
  int64_t limit = number_after(text, "");
  if (limit == UNKNOWN || limit == UNLIMITED) {
    return;
  }

  read_text(dir, files->usage, text);
  int64_t usage = max_i64(number_after(text, ""), 0);

  read_text(dir, "/memory.stat", text);
  for (size_t i = 0; i < sizeof files->cached / sizeof *files->cached; i++) {
    usage -= max_i64(number_after(text, files->cached[i]), 0);
  }

  host->total_bytes = min_i64(host->total_bytes, limit);
  host->available_bytes = clamp_i64(limit - usage, 0, host->available_bytes);
}

/* Goes up to the mount itself, which in a container is the container's own cgroup. */
static void apply_hierarchy(struct host_memory *host, const struct cgroup_files *files, const char *root,
                            const char *memberships) {
  const char *found = strstr(memberships, files->controller);
  if (!found) {
    return;
  }

  char dir[PATH_MAX];
  const char *path = found + strlen(files->controller);
  size_t mount_length = strlen(root) + strlen(files->mount);
  snprintf(dir, sizeof dir, "%s%s%.*s/", root, files->mount, (int)strcspn(path, "\n"), path);

  for (char *slash = strrchr(dir, '/'); slash && slash >= dir + mount_length; slash = strrchr(dir, '/')) {
    *slash = '\0';
    apply_cgroup(host, files, dir);
  }
}

static int64_t meminfo_bytes(const char *text, const char *label) {
  int64_t kib = number_after(text, label);
  return kib == UNKNOWN ? UNLIMITED : min_i64(kib * (int64_t)KIB, UNLIMITED);
}

struct host_memory host_memory_read(const char *root) {
  char text[MAX_TEXT];
  read_text(root, "/proc/meminfo", text);
  struct host_memory host = {
      .total_bytes = meminfo_bytes(text, "MemTotal:"),
      .available_bytes = meminfo_bytes(text, "MemAvailable:"),
  };

  read_text(root, "/proc/self/cgroup", text);
  for (size_t i = 0; i < sizeof versions / sizeof *versions; i++) {
    apply_hierarchy(&host, &versions[i], root, text);
  }
  return host;
}
