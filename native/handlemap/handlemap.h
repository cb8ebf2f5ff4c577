/* A hash map from driver handles and device addresses to what they hold. Put, find and take need
 * constant time however many entries there are. The caller locks. */
#ifndef GORUN_HANDLEMAP_H
#define GORUN_HANDLEMAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct handle_entry {
  uint64_t key; /* 0 marks an empty cell */
  uint64_t bytes;
  void *owner; /* the context or pool that the entry dies with, or null */
  int16_t device, kind;
  int32_t references;
};

/* All zeroes is an empty map. */
struct handle_map {
  struct handle_entry *cells;
  size_t capacity, count;
};

/* Adds or replaces an entry. False if the host is out of memory. */
bool handle_map_put(struct handle_map *map, struct handle_entry entry);
/* The entry, valid until the map next changes; or null. */
struct handle_entry *handle_map_find(const struct handle_map *map, uint64_t key);
/* The entry after `previous`, or the first if that is null; null at the end. */
struct handle_entry *handle_map_next(const struct handle_map *map, const struct handle_entry *previous);
/* Removes an entry and copies it to *taken. False if there was none. */
bool handle_map_take(struct handle_map *map, uint64_t key, struct handle_entry *taken);
/* Removes every entry of an owner, passing each to released. */
void handle_map_take_owned(struct handle_map *map, const void *owner, void (*released)(const struct handle_entry *));

#endif
