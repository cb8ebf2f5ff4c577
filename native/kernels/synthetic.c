/* Kernels on made-up data, whose answers the host can work out exactly. */
#include "../cuda/kernel.h"

/* kernels.Pattern is the same in Go. */
DEVICE unsigned pattern_at(long index, unsigned seed) {
  unsigned x = ((unsigned)index ^ (unsigned)(index >> 32) * 0x632be5abu) * 0x9e3779b1u + seed * 0x7f4a7c15u;
  x = (x ^ x >> 16) * 0x85ebca6bu;
  return x ^ x >> 13;
}

KERNEL(pattern, unsigned *to; long n; int seed;) {
  if (i < a.n) {
    a.to[i] = pattern_at(i, a.seed);
  }
}

/* Whole numbers from -3 to 3, so that floats hold their sums and products exactly. */
KERNEL(small_integers, float *to; long n; int seed;) {
  if (i < a.n) {
    a.to[i] = (float)((int)(pattern_at(i, a.seed) % 7) - 3);
  }
}

/* Sets *wrong to one more than the low 31 bits of some index that does not hold the pattern plus `added`. */
KERNEL(find_wrong, unsigned *wrong; const unsigned *values; long n; int seed; int added;) {
  if (i < a.n && a.values[i] != pattern_at(i, a.seed) + a.added) {
    *a.wrong = 1 + (i & 0x7fffffff);
  }
}

struct __attribute__((aligned(16))) four_words {
  unsigned at[4];
};

/* Adds one to each word. A thread takes four, since wide loads are what fills a memory bus. */
KERNEL(increment, struct four_words *values; long n;) {
  if (i >= a.n) {
    return;
  }
  struct four_words loaded = a.values[i];
  for (int j = 0; j < 4; j++) {
    loaded.at[j]++;
  }
  a.values[i] = loaded;
}

struct __attribute__((aligned(16))) eight_floats {
  float at[8];
};

/* Only a loop that is unrolled keeps its array in registers. */
#define EIGHT_TIMES(index) _Pragma("GCC unroll 8") for (int index = 0; index < 8; index++)

/* product[rows][columns] = left × right[depth][columns], with left stored as [depth][rows]. A thread
 * keeps a tile of 8 × 8 in registers, so that it does 64 multiply-adds for 16 loads. */
KERNEL(multiply, struct eight_floats *product; const struct eight_floats *left; const struct eight_floats *right;
       int row_tiles; int column_tiles; int depth;) {
  unsigned column = (unsigned)i % (unsigned)a.column_tiles, row = (unsigned)i / (unsigned)a.column_tiles;
  if (row >= (unsigned)a.row_tiles) {
    return;
  }
  struct eight_floats sums[8];
  EIGHT_TIMES(y) EIGHT_TIMES(x) sums[y].at[x] = 0;
  for (long k = 0; k < a.depth; k++) {
    struct eight_floats l = a.left[k * a.row_tiles + row], r = a.right[k * a.column_tiles + column];
    EIGHT_TIMES(y) EIGHT_TIMES(x) sums[y].at[x] += l.at[y] * r.at[x];
  }
  EIGHT_TIMES(y) a.product[(row * 8L + y) * a.column_tiles + column] = sums[y];
}

HOST_MODULE(gorun_synthetic_module, HOST_KERNEL(pattern), HOST_KERNEL(small_integers), HOST_KERNEL(find_wrong),
            HOST_KERNEL(increment), HOST_KERNEL(multiply))
