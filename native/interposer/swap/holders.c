#include "holders.h"

#include <stdio.h>
#include <string.h>

#include "../core/arithmetic.h"

/* Any tenant can write a name, so it must not reach a terminal as it is. */
static void copy_printable(char *to, const char *from, size_t bytes) {
  size_t length = strnlen(from, bytes);
  for (size_t i = 0; i < length; i++) {
    to[i] = from[i] >= ' ' && from[i] <= '~' ? from[i] : '?';
  }
  to[length] = '\0';
}

static const char *condition_of(const struct swap_row *row) {
  if (row->phase == SWAP_STOPPED) {
    return ", and is stopped";
  }
  if (row->phase == SWAP_DRAINING) {
    return ", and its queued work has not ended";
  }
  bool cannot_evict = row->phase == SWAP_EVICTING && row->flags & SWAP_IS_STALLED;
  if (cannot_evict || row->swapped_bytes >= row->host_limit_bytes || row->host_spare_bytes == 0) {
    return ", and has no more host memory to swap to";
  }
  return "";
}

static bool is_on_own_gpu(struct swap_view view, int own_count, const struct swap_row *row) {
  for (int i = 0; i < own_count; i++) {
    if (view.rows[i].gpu == row->gpu) {
      return true;
    }
  }
  return false;
}

void holders_describe(struct swap_view view, int own_count, char text[HOLDERS_TEXT_BYTES]) {
  size_t length = 0;

  for (int i = own_count; i < view.count && length < HOLDERS_TEXT_BYTES; i++) {
    const struct swap_row *row = &view.rows[i];
    int64_t held_bytes = row->movable_bytes + row->fixed_bytes;
    if (!is_on_own_gpu(view, own_count, row) || held_bytes + row->reserved_bytes < (int64_t)MIB) {
      continue;
    }

    char reserved[64] = "";
    if (row->reserved_bytes != 0) {
      snprintf(reserved, sizeof reserved, ", and is allocating %lld more", (long long)(row->reserved_bytes / MIB));
    }

    char name[sizeof row->name + 1];
    copy_printable(name, row->name, sizeof row->name);
    length += (size_t)snprintf(text + length, HOLDERS_TEXT_BYTES - length,
                               "%s%s (pid %d) holds %lld MiB, of which %lld cannot move%s%s", length != 0 ? "; " : "",
                               name, row->pid, (long long)(held_bytes / MIB), (long long)(row->fixed_bytes / MIB),
                               reserved, condition_of(row));
  }

  if (length == 0) {
    strcpy(text, "it is held by programs that do not swap, which nvidia-smi lists");
  }
}
