// Package fdtable enlarges the process's table of descriptors before Go's runtime starts. Import it for that effect.
//
// Linux doubles the table as it fills. In a process with several threads, each doubling waits several milliseconds for
// an RCU grace period, which slows a job of many ranks. A C constructor runs while there is still one thread.
package fdtable

/*
#include <fcntl.h>
#include <unistd.h>

// The highest descriptor that the usual `ulimit -n` allows.
#define HIGH_DESCRIPTOR 1023

// The descriptor stays open, because a child's table is only as large as its parent's open descriptors need.
// So the supervisor starts with a large one too. A failure costs only time.
__attribute__((constructor)) static void open_high_descriptor(void) {
  int root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (root >= 0) {
    fcntl(root, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    close(root);
  }
}
*/
import "C"
