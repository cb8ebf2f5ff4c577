#include "lines.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* The thread sanitizer would make these loops many times slower. */
#define BULK_COPY __attribute__((no_sanitize("thread")))

/* One core's speed is limited by how many lines it is fetching at once, and the hardware stops prefetching at the end
 * of each page. So these functions prefetch for themselves. */
enum {
  PREFETCH_BYTES_AHEAD = 32 * LINE_BYTES,
  PREFETCH_BYTES_FAR_AHEAD = 256 * LINE_BYTES, /* for memory that is in no cache */
  PREFETCH_FOR_READING = 0,
  PREFETCH_FOR_WRITING = 1,
  PREFETCH_INTO_L2 = 2,
};

static inline __attribute__((always_inline)) void prefetch_both_sides(const char *target, const char *source) {
  __builtin_prefetch(source + PREFETCH_BYTES_FAR_AHEAD, PREFETCH_FOR_READING, PREFETCH_INTO_L2);
  __builtin_prefetch(target + PREFETCH_BYTES_AHEAD, PREFETCH_FOR_WRITING, PREFETCH_INTO_L2);
}

BULK_COPY static void copy_on_any_cpu(char *target, const char *source, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += LINE_BYTES) {
    prefetch_both_sides(target + offset, source + offset);
    memcpy(target + offset, source + offset, LINE_BYTES);
  }
}

#ifdef __x86_64__
/* With one store for each line, a core has more lines under way at once. */
BULK_COPY __attribute__((target("avx512f,prfchw"))) static void copy_with_avx512(char *target, const char *source,
                                                                                 size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += LINE_BYTES) {
    prefetch_both_sides(target + offset, source + offset);
    _mm512_storeu_si512(target + offset, _mm512_loadu_si512(source + offset));
  }
}

void lines_copy_into_cache(void *to, const void *from, size_t bytes) {
  if (__builtin_cpu_supports("avx512f")) {
    copy_with_avx512(to, from, bytes);
  } else {
    copy_on_any_cpu(to, from, bytes);
  }
}

/* Streaming stores write memory without first reading it. */
BULK_COPY void lines_copy_past_cache(void *to, const void *from, size_t bytes) {
  const size_t vectors_per_line = LINE_BYTES / sizeof(__m128i);
  __m128i *target = to;
  const __m128i *source = from;

  for (size_t i = 0; i < bytes / sizeof(__m128i); i += vectors_per_line) {
    __builtin_prefetch(source + i + PREFETCH_BYTES_AHEAD / sizeof(__m128i), PREFETCH_FOR_READING, PREFETCH_INTO_L2);
    _mm_stream_si128(target + i, source[i]);
    _mm_stream_si128(target + i + 1, source[i + 1]);
    _mm_stream_si128(target + i + 2, source[i + 2]);
    _mm_stream_si128(target + i + 3, source[i + 3]);
  }
  _mm_sfence();
}
#else
void lines_copy_into_cache(void *to, const void *from, size_t bytes) {
  copy_on_any_cpu(to, from, bytes);
}

void lines_copy_past_cache(void *to, const void *from, size_t bytes) {
  copy_on_any_cpu(to, from, bytes);
}
#endif
