/* A hash map from driver handles and device addresses to the memory behind them. Put, find and take need constant
 * time however many entries there are. It is not thread-safe: the caller locks. */
#ifndef GORUN_HANDLEMAP_H
#define GORUN_HANDLEMAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The map uses only `key` and `owner`. The other fields are the caller's. */
struct handle_entry {
  uint64_t key; /* never 0, which marks an empty cell */
  uint64_t bytes;
  void *owner; /* the context or pool that the entry is destroyed with, or null */
  int16_t device;
  int16_t kind;
  int32_t references;
};

/* All zeroes is an empty map. */
struct handle_map {
  struct handle_entry *cells; /* owned */
  size_t capacity;            /* 0, or a power of two */
  size_t count;
};

/* Adds or replaces an entry. Returns false if the host is out of memory. */
bool handle_map_put(struct handle_map *map, struct handle_entry entry);

/* Like handle_map_put, but copies out the entry that it replaces. replaced->key is 0 if there was none. */
bool handle_map_exchange(struct handle_map *map, const struct handle_entry *entry, struct handle_entry *replaced);

/* Returns the entry, which is valid until the map next changes, or null. */
struct handle_entry *handle_map_find(const struct handle_map *map, uint64_t key);

/* Returns the entry after `previous`, or the first if that is null. Returns null at the end. */
struct handle_entry *handle_map_next(const struct handle_map *map, const struct handle_entry *previous);

/* Removes an entry and copies it to *taken. Returns false if there was none. */
bool handle_map_take(struct handle_map *map, uint64_t key, struct handle_entry *taken);

/* Removes every entry of an owner, and passes each to `released`. */
void handle_map_take_owned(struct handle_map *map, const void *owner, void (*released)(const struct handle_entry *));

/* Removes every entry, and frees the map's memory. */
void handle_map_clear(struct handle_map *map);

#endif
