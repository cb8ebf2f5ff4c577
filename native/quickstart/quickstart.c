/* Each step only saves time, so a failure is ignored. */

#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The highest descriptor that the usual `ulimit -n` allows. */
#define HIGH_DESCRIPTOR 1023

/* The linker puts the executable's code and constants between these. */
extern char __executable_start[], __data_start[];

/* Linux doubles the table of descriptors as it fills. In a process with several threads, each doubling waits several
 * milliseconds for an RCU grace period. The descriptor stays open, because a child's table is only as large as its
 * parent's open descriptors need. So the supervisor starts with a large one too. */
static void enlarge_descriptor_table(void) {
  int root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (root >= 0) {
    fcntl(root, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    close(root);
  }
}

/* What is not yet in the page cache is then read in large folios, which every later start maps much sooner. */
static void cache_executable_in_large_folios(void) {
  madvise(__executable_start, __data_start - __executable_start, MADV_HUGEPAGE);
}

/* glibc would map an arena for each thread that Go starts, although Go hardly calls malloc. */
static void share_one_malloc_arena(void) {
  mallopt(M_ARENA_MAX, 1);
}

/* glibc passes main's arguments to a constructor. */
__attribute__((constructor)) static void quickstart(int argc, char **argv) {
  enlarge_descriptor_table();

  /* A hidden command such as a built-in workload runs the CUDA driver, and what it measures must not change. */
  if (argc > 1 && strncmp(argv[1], "__", 2) != 0) {
    cache_executable_in_large_folios();
    share_one_malloc_arena();
  }
}
