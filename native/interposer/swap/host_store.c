#include "host_store.h"

#include <sys/mman.h>

#include "../core/arithmetic.h"
#include "../core/clock.h"
#include "../core/config.h"
#include "host_memory.h"

#define HUGE_PAGE_BYTES (2 * MIB)
#define READING_INTERVAL (100 * MILLISECONDS)

static struct host_memory host;
static int64_t read_at;

static struct host_memory read_host(void) {
  host = host_memory_read("");
  read_at = now_ns();
  return host;
}

static struct host_memory recent_host(void) {
  return read_at != 0 && now_ns() - read_at < READING_INTERVAL ? host : read_host();
}

/* Returns memory that begins at a huge page, or null. */
static void *map_aligned(size_t bytes) {
  char *padded = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (padded == MAP_FAILED) {
    return NULL;
  }

  size_t bytes_before = round_up((uintptr_t)padded, HUGE_PAGE_BYTES) - (uintptr_t)padded;
  char *memory = padded + bytes_before;
  if (bytes_before != 0) {
    munmap(padded, bytes_before);
  }
  munmap(memory + bytes, HUGE_PAGE_BYTES - bytes_before);

  /* A forked child, such as a data loader's worker, would otherwise keep a copy of every page. */
  madvise(memory, bytes, MADV_DONTFORK);
  madvise(memory, bytes, MADV_DONTDUMP);
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

bool host_store_claim(struct host_block *block, size_t bytes) {
  if (block->is_claimed) {
    return true;
  }

  /* Other processes take memory too, so a recent figure is good enough only while there is plenty. */
  if (host_memory_is_short(recent_host()) && host_memory_for_switch(read_host()) < (int64_t)bytes) {
    return false;
  }
  if (host_memory_for_switch(host) < (int64_t)bytes) {
    return false;
  }

  if (!block->memory) {
    block->memory = map_aligned(bytes);
  }
  block->is_claimed = block->memory != NULL;
  host.available_bytes -= (int64_t)bytes;
  return block->is_claimed;
}

void host_store_free(struct host_block *block, size_t bytes) {
  if (block->memory) {
    munmap(block->memory, bytes);
  }
  *block = (struct host_block){0};
}

/* Where the kernel has no MADV_FREE, the pages stay until memory is short. */
void host_store_give_up(struct host_block *block, size_t bytes) {
  if (host_store_is_short()) {
    host_store_free(block, bytes);
    return;
  }

  if (block->is_claimed && madvise(block->memory, bytes, MADV_FREE) == 0) {
    block->is_claimed = false;
  }
}

bool host_store_is_short(void) {
  return host_memory_is_short(recent_host());
}

int64_t host_store_limit_bytes(void) {
  struct host_memory now = recent_host();
  uint64_t chosen_bytes = config_get()->swap_limit_bytes;
  return chosen_bytes != 0 ? (int64_t)min_u64(chosen_bytes, (uint64_t)now.total_bytes) : host_memory_default_limit(now);
}

int64_t host_store_spare_bytes(void) {
  return max_i64(host_memory_for_growth(recent_host()), 0);
}
