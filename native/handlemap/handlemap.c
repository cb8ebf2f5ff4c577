/* Open addressing with linear probing. Removal shifts entries back, so there are no tombstones. */
#include "handlemap.h"

#include <stdlib.h>

static size_t home(const struct handle_map *map, uint64_t key) {
  return (size_t)(key * 0x9e3779b97f4a7c15ULL >> (64 - __builtin_ctzl(map->capacity)));
}

static struct handle_entry *cell_for(const struct handle_map *map, uint64_t key) {
  size_t at = home(map, key);
  while (map->cells[at].key && map->cells[at].key != key) {
    at = (at + 1) & (map->capacity - 1);
  }
  return &map->cells[at];
}

static bool grow(struct handle_map *map) {
  struct handle_map larger = {.capacity = map->capacity ? map->capacity * 2 : 64, .count = map->count};
  if (!(larger.cells = calloc(larger.capacity, sizeof *larger.cells))) {
    return false;
  }
  for (size_t i = 0; i < map->capacity; i++) {
    if (map->cells[i].key) {
      *cell_for(&larger, map->cells[i].key) = map->cells[i];
    }
  }
  free(map->cells);
  *map = larger;
  return true;
}

bool handle_map_put(struct handle_map *map, struct handle_entry entry) {
  if (map->count * 2 >= map->capacity && !grow(map)) {
    return false;
  }
  struct handle_entry *cell = cell_for(map, entry.key);
  map->count += !cell->key;
  *cell = entry;
  return true;
}

struct handle_entry *handle_map_find(const struct handle_map *map, uint64_t key) {
  if (!map->capacity) {
    return NULL;
  }
  struct handle_entry *cell = cell_for(map, key);
  return cell->key ? cell : NULL;
}

struct handle_entry *handle_map_next(const struct handle_map *map, const struct handle_entry *previous) {
  for (size_t at = previous ? (size_t)(previous - map->cells) + 1 : 0; at < map->capacity; at++) {
    if (map->cells[at].key) {
      return &map->cells[at];
    }
  }
  return NULL;
}

bool handle_map_take(struct handle_map *map, uint64_t key, struct handle_entry *taken) {
  struct handle_entry *cell = handle_map_find(map, key);
  if (!cell) {
    return false;
  }
  *taken = *cell;
  size_t mask = map->capacity - 1, hole = (size_t)(cell - map->cells);
  for (size_t at = (hole + 1) & mask; map->cells[at].key; at = (at + 1) & mask) {
    if (((at - home(map, map->cells[at].key)) & mask) < ((at - hole) & mask)) {
      continue;
    }
    map->cells[hole] = map->cells[at];
    hole = at;
  }
  map->cells[hole].key = 0;
  map->count--;
  return true;
}

void handle_map_take_owned(struct handle_map *map, const void *owner, void (*released)(const struct handle_entry *)) {
  struct handle_entry taken;
  for (size_t i = 0; i < map->capacity; i++) {
    /* A removal may shift another entry into this cell. */
    while (map->cells[i].key && map->cells[i].owner == owner && handle_map_take(map, map->cells[i].key, &taken)) {
      released(&taken);
    }
  }
}
