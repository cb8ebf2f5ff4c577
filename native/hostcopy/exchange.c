#include <stddef.h>
#include <stdint.h>

/* One cache line. The compiler moves it with the widest registers that the target has. */
typedef uint32_t cache_line __attribute__((vector_size(64), aligned(4)));

enum {
  WORDS_PER_LINE = sizeof(cache_line) / sizeof(uint32_t),
  PREFETCH_LINES_AHEAD = 32,
  PREFETCH_FOR_WRITING = 1,
  PREFETCH_INTO_L2 = 2,
};

/* One core's speed is limited by how many lines it is fetching at once, and the hardware stops prefetching at the end
 * of each page. So this prefetches for itself. */
void hostcopy_exchange(uint32_t *a, uint32_t *b, size_t count) {
  size_t i = 0;
  for (; i + WORDS_PER_LINE <= count; i += WORDS_PER_LINE) {
    cache_line *line_a = (cache_line *)(a + i);
    cache_line *line_b = (cache_line *)(b + i);
    cache_line saved = *line_a;

    __builtin_prefetch(line_a + PREFETCH_LINES_AHEAD, PREFETCH_FOR_WRITING, PREFETCH_INTO_L2);
    __builtin_prefetch(line_b + PREFETCH_LINES_AHEAD, PREFETCH_FOR_WRITING, PREFETCH_INTO_L2);

    *line_a = *line_b;
    *line_b = saved;
  }

  for (; i < count; i++) {
    uint32_t saved = a[i];
    a[i] = b[i];
    b[i] = saved;
  }
}
