/* Reading the host's and the cgroups' memory, from a made-up /proc and /sys. */
#include <ftw.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "interposer/swap/host_memory.h"
#include "unit.h"

#define GIB (1LL << 30)

static char root[] = "/tmp/gorun-unit-XXXXXX";

static void write_file(const char *name, const char *text) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s%s", root, name);
  for (char *slash = strchr(path + sizeof root, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0700);
    *slash = '/';
  }

  FILE *file = fopen(path, "w");
  EXPECT_TRUE(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *status,
                        __attribute__((unused)) int type, __attribute__((unused)) struct FTW *place) {
  return remove(path);
}

static void remove_root(void) {
  nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* A machine of 100 GiB, with 60 available. */
static void make_machine(const char *memberships) {
  EXPECT_TRUE(mkdtemp(root));
  atexit(remove_root);
  write_file("/proc/meminfo", "MemTotal:       104857600 kB\nMemFree: 1 kB\nMemAvailable:   62914560 kB\n");
  write_file("/proc/self/cgroup", memberships);
}

static void expect_host(int64_t total_gib, int64_t available_gib) {
  struct host_memory host = host_memory_read(root);
  EXPECT_EQUAL(host.total_bytes, total_gib * GIB);
  EXPECT_EQUAL(host.available_bytes, available_gib * GIB);
}

TEST(host_memory_is_the_least_of_the_machines_and_every_cgroups) {
  make_machine("0::/pods/pod/container\n");
  write_file("/sys/fs/cgroup/pods/pod/container/memory.max", "max\n");
  expect_host(100, 60);

  /* Of the 6 GiB in use, 2 are cached files. */
  write_file("/sys/fs/cgroup/pods/pod/memory.max", "10737418240\n");
  write_file("/sys/fs/cgroup/pods/pod/memory.current", "6442450944\n");
  write_file("/sys/fs/cgroup/pods/pod/memory.stat", "anon 1\ninactive_file 1073741824\nactive_file 1073741824\n");
  expect_host(10, 6);

  write_file("/sys/fs/cgroup/pods/memory.max", "21474836480\n");
  write_file("/sys/fs/cgroup/pods/memory.current", "20401094656\n");
  expect_host(10, 1);
}

/* The container sees its own cgroup at the mount, under a path that is the host's. */
TEST(host_memory_reads_a_version_1_container) {
  make_machine("5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n");
  write_file("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  expect_host(100, 60);

  write_file("/sys/fs/cgroup/memory/memory.limit_in_bytes", "8589934592\n");
  write_file("/sys/fs/cgroup/memory/memory.usage_in_bytes", "3221225472\n");
  expect_host(8, 5);
}
