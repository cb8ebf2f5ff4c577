/* What the driver knows about the memory at an address. Each module that owns memory can find its own. */
#ifndef GORUN_CPUDRIVER_REGION_H
#define GORUN_CPUDRIVER_REGION_H

#include "../handlemap/handlemap.h"
#include "api.h"

enum region_kind {
  REGION_DEVICE,  /* from cuMemAlloc, or imported from another process's */
  REGION_MANAGED, /* from cuMemAllocManaged */
  REGION_POOL,    /* from a memory pool */
  REGION_VIRTUAL, /* one mapping of the virtual-memory API */
  REGION_PINNED,  /* host memory */
};

struct region {
  enum region_kind kind;
  CUdeviceptr start;
  uint64_t bytes;
  CUdevice device;
  CUcontext context; /* null for memory that belongs to no context */
};

/* Returns the entry of a map by address whose bytes include this address, or null. The search for an address other
 * than a start is linear, so that allocating and freeing need not keep an index for it. */
static inline const struct handle_entry *region_entry(const struct handle_map *map, CUdeviceptr address) {
  const struct handle_entry *entry = address ? handle_map_find(map, address) : NULL;
  if (entry) {
    return entry;
  }

  while ((entry = handle_map_next(map, entry))) {
    if (address - entry->key < entry->bytes) {
      return entry;
    }
  }
  return NULL;
}

/* Describes the entry that includes an address, if there is one. The entry's `owner` must be its context. */
static inline bool region_find_in(const struct handle_map *map, CUdeviceptr address, enum region_kind kind,
                                  struct region *region) {
  const struct handle_entry *entry = region_entry(map, address);
  if (!entry) {
    return false;
  }

  *region = (struct region){
      .kind = kind,
      .start = entry->key,
      .bytes = entry->bytes,
      .device = entry->device,
      .context = entry->owner,
  };
  return true;
}

#endif
