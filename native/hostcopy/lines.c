#include "lines.h"

#include <stdint.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* The thread sanitizer would make these loops many times slower. */
#define BULK_COPY __attribute__((no_sanitize("thread")))

/* The compiler moves it with the widest registers that the target has. */
typedef uint32_t cache_line __attribute__((vector_size(LINE_BYTES), may_alias));

/* One core's speed is limited by how many lines it is fetching at once, and the hardware stops prefetching at the end
 * of each page. So these functions prefetch for themselves. */
enum {
  PREFETCH_LINES_AHEAD = 32,
  PREFETCH_LINES_FAR_AHEAD = 256, /* for memory that is in no cache */
  PREFETCH_FOR_READING = 0,
  PREFETCH_FOR_WRITING = 1,
  PREFETCH_INTO_L2 = 2,
};

BULK_COPY void lines_copy_into_cache(void *to, const void *from, size_t bytes) {
  cache_line *target = to;
  const cache_line *source = from;

  for (size_t line = 0; line < bytes / LINE_BYTES; line++) {
    __builtin_prefetch(source + line + PREFETCH_LINES_FAR_AHEAD, PREFETCH_FOR_READING, PREFETCH_INTO_L2);
    __builtin_prefetch(target + line + PREFETCH_LINES_AHEAD, PREFETCH_FOR_WRITING, PREFETCH_INTO_L2);
    target[line] = source[line];
  }
}

#ifdef __x86_64__
/* Streaming stores write memory without first reading it. */
BULK_COPY void lines_copy_past_cache(void *to, const void *from, size_t bytes) {
  const size_t vectors_per_line = LINE_BYTES / sizeof(__m128i);
  __m128i *target = to;
  const __m128i *source = from;

  for (size_t i = 0; i < bytes / sizeof(__m128i); i += vectors_per_line) {
    __builtin_prefetch(source + i + PREFETCH_LINES_AHEAD * vectors_per_line, PREFETCH_FOR_READING, PREFETCH_INTO_L2);
    _mm_stream_si128(target + i, source[i]);
    _mm_stream_si128(target + i + 1, source[i + 1]);
    _mm_stream_si128(target + i + 2, source[i + 2]);
    _mm_stream_si128(target + i + 3, source[i + 3]);
  }
  _mm_sfence();
}
#else
BULK_COPY void lines_copy_past_cache(void *to, const void *from, size_t bytes) {
  lines_copy_into_cache(to, from, bytes);
}
#endif
