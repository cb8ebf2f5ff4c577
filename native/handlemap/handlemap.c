/* Open addressing with linear probing. The table is at most half full, and removal shifts later entries back, so there
 * are no tombstones. */
#include "handlemap.h"

#include <stdlib.h>

#define FIRST_CAPACITY 64
#define FIBONACCI_MULTIPLIER 0x9e3779b97f4a7c15ULL

/* Returns the cell at which the search for a key starts. Handles are aligned, so the hash's high bits are used. */
static size_t home_index(const struct handle_map *map, uint64_t key) {
  int index_bits = __builtin_ctzl(map->capacity);
  return (size_t)(key * FIBONACCI_MULTIPLIER >> (64 - index_bits));
}

static size_t next_index(const struct handle_map *map, size_t index) {
  return (index + 1) & (map->capacity - 1);
}

/* Returns how many probes lead from one cell to another. */
static size_t probes_between(const struct handle_map *map, size_t from, size_t to) {
  return (to - from) & (map->capacity - 1);
}

/* Returns the cell that holds the key, or else the empty one where it belongs. */
static inline struct handle_entry *cell_for(const struct handle_map *map, uint64_t key) {
  size_t index = home_index(map, key);
  while (map->cells[index].key != 0 && map->cells[index].key != key) {
    index = next_index(map, index);
  }
  return &map->cells[index];
}

static __attribute__((noinline)) bool grow(struct handle_map *map) {
  struct handle_map grown = {.capacity = map->capacity ? map->capacity * 2 : FIRST_CAPACITY, .count = map->count};
  grown.cells = calloc(grown.capacity, sizeof *grown.cells);
  if (!grown.cells) {
    return false;
  }

  for (size_t index = 0; index < map->capacity; index++) {
    const struct handle_entry *entry = &map->cells[index];
    if (entry->key != 0) {
      *cell_for(&grown, entry->key) = *entry;
    }
  }

  free(map->cells);
  *map = grown;
  return true;
}

bool handle_map_exchange(struct handle_map *map, const struct handle_entry *entry, struct handle_entry *replaced) {
  if (map->count * 2 >= map->capacity && !grow(map)) {
    replaced->key = 0;
    return false;
  }

  struct handle_entry *cell = cell_for(map, entry->key);
  if (cell->key == 0) {
    map->count++;
  }
  *replaced = *cell;
  *cell = *entry;
  return true;
}

bool handle_map_put(struct handle_map *map, struct handle_entry entry) {
  struct handle_entry replaced;
  return handle_map_exchange(map, &entry, &replaced);
}

struct handle_entry *handle_map_find(const struct handle_map *map, uint64_t key) {
  if (map->capacity == 0) {
    return NULL;
  }

  struct handle_entry *cell = cell_for(map, key);
  return cell->key != 0 ? cell : NULL;
}

struct handle_entry *handle_map_next(const struct handle_map *map, const struct handle_entry *previous) {
  size_t start = previous ? (size_t)(previous - map->cells) + 1 : 0;
  for (size_t index = start; index < map->capacity; index++) {
    if (map->cells[index].key != 0) {
      return &map->cells[index];
    }
  }
  return NULL;
}

/* Empties a cell. Each later entry whose search would pass the hole moves back into it, and leaves a new hole. */
static void remove_at(struct handle_map *map, size_t hole) {
  for (size_t index = next_index(map, hole); map->cells[index].key != 0; index = next_index(map, index)) {
    size_t home = home_index(map, map->cells[index].key);
    if (probes_between(map, home, index) >= probes_between(map, hole, index)) {
      map->cells[hole] = map->cells[index];
      hole = index;
    }
  }
  map->cells[hole].key = 0;
  map->count--;
}

bool handle_map_take(struct handle_map *map, uint64_t key, struct handle_entry *taken) {
  struct handle_entry *cell = handle_map_find(map, key);
  if (!cell) {
    return false;
  }

  *taken = *cell;
  remove_at(map, (size_t)(cell - map->cells));
  return true;
}

void handle_map_take_owned(struct handle_map *map, const void *owner, void (*released)(const struct handle_entry *)) {
  for (size_t index = 0; index < map->capacity; index++) {
    /* A removal may shift another of the owner's entries into this cell. */
    while (map->cells[index].key != 0 && map->cells[index].owner == owner) {
      struct handle_entry taken;
      handle_map_take(map, map->cells[index].key, &taken);
      released(&taken);
    }
  }
}

void handle_map_clear(struct handle_map *map) {
  free(map->cells);
  *map = (struct handle_map){0};
}
