#include "truncation.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

/* Written once, before the handler is installed. */
static void *guarded;
static size_t guarded_bytes;
static struct sigaction previous;

static bool is_fault(const siginfo_t *info) {
  return info->si_code > 0; /* kill and raise give 0 or less */
}

static void pass_on(int signal, siginfo_t *info, void *context) {
  if (previous.sa_handler == SIG_IGN && !is_fault(info)) {
    return;
  }

  /* The signal stays blocked until this handler returns, and then ends the process as it would have. */
  if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(signal);
    return;
  }

  if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(signal, info, context);
  } else {
    previous.sa_handler(signal);
  }
}

static bool replace_with_zeroes(void) {
  int saved_errno = errno;
  void *zeroes = mmap(guarded, guarded_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  errno = saved_errno;
  return zeroes != MAP_FAILED;
}

static void handle(int signal, siginfo_t *info, void *context) {
  bool is_ours = is_fault(info) && (uintptr_t)info->si_addr - (uintptr_t)guarded < guarded_bytes;
  if (!is_ours || !replace_with_zeroes()) {
    pass_on(signal, info, context);
  }
}

void truncation_guard(void *mapping, size_t bytes) {
  guarded = mapping;
  guarded_bytes = bytes;
  sigaction(SIGBUS, NULL, &previous);

  /* Go's runtime requires SA_ONSTACK of every handler. */
  struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  sigaction(SIGBUS, &action, NULL);
}
