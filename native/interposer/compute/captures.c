#include "captures.h"

#include <stdlib.h>

#include "../core/fork.h"
#include "streams.h"

/* A capture is known by the stream where it began. Other streams may join it, but they cannot end it. */
struct capture {
  CUstream origin;
  CUcontext context;
  struct capture *next;
};

/* Changed under streams_lock. */
static struct capture *captures;
static atomic_int capture_count;

static void forget_captures(void) {
  captures = NULL;
  capture_count = 0;
}
AFTER_FORK(forget_captures)

bool captures_are_active(void) {
  return capture_count != 0;
}

bool captures_begin(CUstream handle) {
  struct capture *capture = calloc(1, sizeof *capture);
  if (!capture) {
    return false;
  }
  capture->origin = handle;
  capture->context = driver_context_of_stream(handle);

  lock_acquire(&streams_lock);
  capture->next = captures;
  captures = capture;
  capture_count++;
  streams_close_fast_paths(NULL);
  lock_release(&streams_lock);
  return true;
}

static void unlink_capture(struct capture **link) {
  struct capture *capture = *link;
  *link = capture->next;
  capture_count--;
  free(capture);
}

void captures_end(CUstream handle) {
  lock_acquire(&streams_lock);
  struct capture **link = &captures;
  while (*link && (*link)->origin != handle) {
    link = &(*link)->next;
  }
  if (*link) {
    unlink_capture(link);
  }
  lock_release(&streams_lock);
}

void captures_forget_context(CUcontext context) {
  struct capture **link = &captures;
  while (*link) {
    if ((*link)->context == context) {
      unlink_capture(link);
    } else {
      link = &(*link)->next;
    }
  }
}
