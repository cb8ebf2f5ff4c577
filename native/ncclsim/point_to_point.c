/* A peer is taken to send back what this rank sends it. That keeps an all-to-all's counts consistent. */
#include "batch.h"

const char op_send[] = "send";
const char op_receive[] = "receive";

static bool can_supply(const struct call *send, const struct call *receive) {
  return send->op == op_send && send->transfer.type == receive->transfer.type && send->bytes >= receive->bytes;
}

/* Returns the data of the send to the same peer, else of any that is large enough, else null. */
static const char *data_for(const struct call *receive, const struct call *calls, size_t count) {
  const char *data = NULL;

  for (size_t i = 0; i < count; i++) {
    if (!can_supply(&calls[i], receive)) {
      continue;
    }

    if (calls[i].peer == receive->peer) {
      return calls[i].transfer.also_read;
    }
    data = calls[i].transfer.also_read;
  }
  return data;
}

static bool continues(const struct transfer *first, const struct transfer *second) {
  bool both_invented = !first->from && !second->from;
  bool sources_adjoin = both_invented || (first->from && first->from + first->bytes == second->from);
  return sources_adjoin && first->to + first->bytes == second->to && first->type == second->type;
}

/* Keeps only the receives, and joins those that adjoin, so that an all-to-all is one kernel and not a thousand.
 * Without any receive it keeps the first send. Returns how many calls are left. */
static size_t compact(struct call *calls, size_t count) {
  size_t kept = 0;

  for (size_t i = 0; i < count; i++) {
    if (calls[i].op != op_receive) {
      continue;
    }

    if (kept > 0 && continues(&calls[kept - 1].transfer, &calls[i].transfer)) {
      calls[kept - 1].transfer.bytes += calls[i].transfer.bytes;
    } else {
      calls[kept++] = calls[i];
    }
  }
  return kept > 0 ? kept : 1;
}

/* The traffic in one direction. */
struct traffic {
  long bytes;
  int peers;
  int last_peer;
};

static struct traffic traffic_of(const char *op, const struct call *calls, size_t count) {
  struct traffic traffic = {.last_peer = -1};

  for (size_t i = 0; i < count; i++) {
    if (calls[i].op == op && calls[i].peer != calls[i].comm->rank) {
      traffic.bytes += calls[i].bytes;
      traffic.peers += calls[i].peer != traffic.last_peer;
      traffic.last_peer = calls[i].peer;
    }
  }
  return traffic;
}

struct call point_to_point_match(struct call *calls, size_t *count) {
  struct traffic sent = traffic_of(op_send, calls, *count);
  struct traffic received = traffic_of(op_receive, calls, *count);
  struct traffic larger = sent.bytes >= received.bytes && sent.peers > 0 ? sent : received;

  struct call whole = calls[0];
  whole.bytes = larger.bytes;
  whole.peer = larger.last_peer;

  /* A pipeline's stage or a halo exchange has up to two neighbours. */
  int other_ranks = whole.comm->size - 1;
  bool is_collective = larger.peers > 2 || (larger.peers == other_ranks && other_ranks > 1);

  if (is_collective) {
    whole.op = sent.peers == 0 ? "gather" : received.peers == 0 ? "scatter" : "all-to-all";
    whole.bytes += larger.bytes / other_ranks; /* nccl-tests' size counts a rank's own part */
    whole.peer = -1;
  } else if (sent.peers > 0 && received.peers > 0) {
    whole.op = "send-receive";
  } else {
    whole.op = sent.peers > 0 ? op_send : op_receive;
  }

  for (size_t i = 0; i < *count; i++) {
    if (calls[i].op == op_receive) {
      calls[i].transfer.from = data_for(&calls[i], calls, *count);
    }
  }

  *count = compact(calls, *count);
  return whole;
}
