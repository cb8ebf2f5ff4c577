#include "marks.h"

#include <stdlib.h>
#include <time.h>

#include "link.h"

struct mark {
  CUevent event; /* null for a mark on the host's clock */
  long host_ns;
  struct mark *next;
};

/* A queue of the marks whose times have not been sent. */
static struct mark *oldest, *newest;

/* The last mark that was sent. Each time is taken from it, since CUDA gives a float of few digits. */
static struct mark previous;
static double previous_ns;

long marks_host_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void send_oldest(void) {
  struct mark *mark = oldest;

  float elapsed_ms;
  bool both_on_device = mark->event && previous.event;
  if (both_on_device && driver.cuEventElapsedTime(&elapsed_ms, previous.event, mark->event) == CUDA_SUCCESS) {
    previous_ns += 1e6 * elapsed_ms;
  } else {
    previous_ns += mark->host_ns - previous.host_ns;
  }
  link_tell("time %ld", (long)previous_ns);

  if (previous.event) {
    driver.cuEventDestroy_v2(previous.event);
  }

  previous = *mark;
  oldest = mark->next;
  free(mark);
}

enum nccl_result marks_set(const char *label, CUstream stream, bool on_device) {
  CUevent event = NULL;

  if (on_device) {
    TRY(device_open());
    if (device_is_capturing(stream)) {
      return link_refuse("its steps are captured in a CUDA graph, whose replays gorun cannot see; turn graphs off");
    }

    TRY(device_check("cuEventCreate", driver.cuEventCreate(&event, 0)));
    TRY(device_check("cuEventRecord", driver.cuEventRecord(event, stream)));
  }

  struct mark *mark = malloc(sizeof *mark);
  if (!mark) {
    return NCCL_SYSTEM_ERROR;
  }

  *mark = (struct mark){.event = event, .host_ns = marks_host_ns()};
  if (oldest) {
    newest->next = mark;
  } else {
    oldest = mark;
  }
  newest = mark;
  link_tell("mark %s", label);

  while (oldest && (!oldest->event || driver.cuEventQuery(oldest->event) == CUDA_SUCCESS)) {
    send_oldest();
  }
  return NCCL_SUCCESS;
}

void marks_report_memory(long also_bytes) {
  size_t free_bytes, total_bytes;
  if (driver.cuMemGetInfo_v2(&free_bytes, &total_bytes) == CUDA_SUCCESS) {
    link_tell("memory %ld", (long)(total_bytes - free_bytes) + also_bytes);
  }
}

void marks_finish(void) {
  while (oldest && (!oldest->event || driver.cuEventSynchronize(oldest->event) == CUDA_SUCCESS)) {
    send_oldest();
  }

  link_tell("overrun %ld", device_overrun_ns());
}

/* The rest are for gorun's hook in Python. */

EXPORT void gorun_predict_mark(const char *label, CUstream stream, int on_device) {
  HOLD_LOCK();
  marks_set(label, stream, on_device); /* gorun hears of a failure */
}

/* also_bytes is memory that was in use at its peak, and has been freed since. */
EXPORT void gorun_predict_report_memory(long also_bytes) {
  HOLD_LOCK();
  if (device_open() == NCCL_SUCCESS) {
    marks_report_memory(also_bytes);
  }
}

EXPORT void gorun_predict_finish(void) {
  HOLD_LOCK();
  marks_finish();
}
