#include "holdings.h"

#include <string.h>

#include "fork.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct handle_map spaces[HANDLE_SPACES];

static void forget_holdings(void) {
  memset(spaces, 0, sizeof spaces);
  pthread_mutex_init(&lock, NULL);
}
AFTER_FORK(forget_holdings)

static void refund(const struct handle_entry *entry) {
  account_adjust(known_gpu(entry->device), entry->kind, -(int64_t)entry->bytes);
}

/* If the host has no memory for the record, the charge stays for good, which errs on the cap's side. */
static void put(enum handle_space space, const struct handle_entry *entry) {
  struct handle_entry stale;
  pthread_mutex_lock(&lock);
  if (handle_map_take(&spaces[space], entry->key, &stale)) {
    refund(&stale); /* freed in a way that we did not see */
  }
  handle_map_put(&spaces[space], *entry);
  pthread_mutex_unlock(&lock);
}

CUresult hold(CUresult result, enum handle_space space, uint64_t key, const struct gpu *gpu, enum charge_kind kind,
              uint64_t bytes, CUcontext owner) {
  struct handle_entry entry = {key, bytes, owner, (int16_t)gpu->device, (int16_t)kind, 0};
  if (result == CUDA_SUCCESS && key) {
    put(space, &entry);
  } else {
    refund(&entry);
  }
  account_end(gpu);
  return result;
}

const struct gpu *begin_release(enum handle_space space, uint64_t key, struct handle_entry *taken) {
  pthread_mutex_lock(&lock);
  bool held = handle_map_take(&spaces[space], key, taken);
  pthread_mutex_unlock(&lock);
  if (!held) {
    return NULL;
  }
  account_begin(known_gpu(taken->device));
  return known_gpu(taken->device);
}

CUresult end_release(CUresult result, enum handle_space space, const struct gpu *gpu,
                     const struct handle_entry *taken) {
  if (!gpu) {
    return result;
  }
  if (result == CUDA_SUCCESS) {
    refund(taken);
  } else {
    put(space, taken);
  }
  account_end(gpu);
  return result;
}

void release_context(CUcontext context) {
  pthread_mutex_lock(&lock);
  for (int space = 0; space < HANDLE_SPACES; space++) {
    handle_map_take_owned(&spaces[space], context, refund);
  }
  pthread_mutex_unlock(&lock);
}
