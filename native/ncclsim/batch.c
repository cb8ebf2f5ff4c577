#include "batch.h"

#include <stdio.h>
#include <string.h>

#include "link.h"
#include "marks.h"

enum {
  CACHED_PRICES = 1024,
  EVENT_WITHOUT_TIMING = 2, /* CU_EVENT_DISABLE_TIMING */
};

/* What gorun says of a collective. */
struct price {
  long duration_ns;
  int channels;
  long buffer_bytes; /* what NCCL would allocate for the communicator */
  /* "keep" if the price may be cached, "mark" if gorun needs the time of every call, or "stop". */
  char instruction[8];
};

/* Asking takes longer than NCCL's own launch, so prices are cached. A new entry replaces the one in its slot. */
static struct cached_price {
  const char *op; /* null for an empty slot */
  long bytes;
  int comm_id;
  int peer;
  struct price price;
} cache[CACHED_PRICES];

static struct price price_of(const struct call *call) {
  unsigned long key = call->bytes + (unsigned long)call->op * 31 + call->comm->id * 8191L + call->peer;
  struct cached_price *slot = &cache[(key * 0x9e3779b97f4a7c15ul >> 32) % CACHED_PRICES];

  bool is_same_call = slot->op == call->op && slot->bytes == call->bytes && slot->peer == call->peer;
  if (is_same_call && slot->comm_id == call->comm->id) {
    return slot->price;
  }

  struct price price = {0};
  link_tell("price %d %s %ld %d", call->comm->id, call->op, call->bytes, call->peer);
  sscanf(link_reply(), "%ld %d %ld %7s", &price.duration_ns, &price.channels, &price.buffer_bytes, price.instruction);

  if (strcmp(price.instruction, "keep") == 0) {
    *slot = (struct cached_price){call->op, call->bytes, call->comm->id, call->peer, price};
  }
  return price;
}

long batch_time_ns(const struct call *whole) {
  return price_of(whole).duration_ns;
}

static bool changes_memory(const struct transfer *t) {
  bool is_in_place = t->to == t->from && t->copies == 1 && t->scale == 1;
  return t->bytes > 0 && !is_in_place;
}

/* Gives each transfer a part of the duration, by how much it writes. */
static enum nccl_result launch_all(const struct call *calls, size_t count, struct price price) {
  double total = 0;
  for (size_t i = 0; i < count; i++) {
    total += 1 + calls[i].transfer.bytes;
  }

  for (size_t i = 0; i < count; i++) {
    struct transfer transfer = calls[i].transfer;
    transfer.duration_ns = price.duration_ns * ((1 + transfer.bytes) / total);

    if (transfer.duration_ns > 0 || changes_memory(&transfer)) {
      TRY(device_launch(transfer, price.channels, calls[i].stream));
    }
  }
  return NCCL_SUCCESS;
}

/* NCCL runs a communicator's collectives one at a time, whatever their streams. So FSDP's all-gathers and
 * reduce-scatters, which have a stream each, never overlap one another. */
static enum nccl_result launch_in_turn(const struct call *calls, size_t count, struct price price) {
  struct communicator *comm = calls[0].comm;
  CUstream stream = calls[0].stream;

  if (!comm->latest) {
    TRY(device_check("cuEventCreate", driver.cuEventCreate(&comm->latest, EVENT_WITHOUT_TIMING)));
  } else if (stream != comm->latest_stream) {
    TRY(device_check("cuStreamWaitEvent", driver.cuStreamWaitEvent(stream, comm->latest, 0)));
  }

  TRY(launch_all(calls, count, price));

  comm->latest_stream = stream;
  return device_check("cuEventRecord", driver.cuEventRecord(comm->latest, stream));
}

/* Ends a program whose steps gorun has seen enough of. */
static void stop(void) {
  marks_report_memory(0);
  marks_finish();
  link_await_end();
}

enum nccl_result batch_run(const struct call *whole, const struct call *calls, size_t count) {
  struct communicator *comm = whole->comm;

  TRY(device_open());
  if (comm->size == 1) {
    return launch_all(calls, count, (struct price){0});
  }

  if (device_is_capturing(whole->stream)) {
    return link_refuse("it captures collectives in a CUDA graph, whose replays gorun cannot see; turn graphs off");
  }

  struct price price = price_of(whole);
  if (strcmp(price.instruction, "stop") == 0) {
    stop();
  }

  if (!comm->buffers && price.buffer_bytes > 0) {
    TRY(device_check("cuMemAlloc", driver.cuMemAlloc_v2(&comm->buffers, price.buffer_bytes)));
    marks_report_memory(0);
  }

  if (strcmp(price.instruction, "mark") == 0) {
    TRY(marks_set("call", whole->stream, true));
  }

  link_tell("call %d %s %ld %d %ld", comm->id, whole->op, whole->bytes, whole->peer, marks_host_ns());
  return launch_in_turn(calls, count, price);
}

/* For gorun's hook in Python, which calls it after each step. Returns the first letter of gorun's reply. */
EXPORT int gorun_predict_step(void) {
  HOLD_LOCK();
  link_tell("step");

  const char *reply = link_reply();
  if (strcmp(reply, "continue") != 0) {
    memset(cache, 0, sizeof cache);
  }
  return reply[0];
}
