/* Kernels on synthetic data, whose results the host can compute exactly. workloads/synthetic launches them. After a
 * change in what they do, run `make generate` to remake synthetic.ptx. */
#include "../cuda/kernel.h"

/* A hash of the index and the seed. It must stay the same as Pattern in kernels.go. */
DEVICE unsigned pattern_at(long index, unsigned seed) {
  unsigned hash = (unsigned)index ^ ((unsigned)(index >> 32) * 0x632be5abu);
  hash = hash * 0x9e3779b1u + seed * 0x7f4a7c15u;
  hash = (hash ^ (hash >> 16)) * 0x85ebca6bu;
  return hash ^ (hash >> 13);
}

KERNEL(pattern, unsigned *to; long n; int seed;) {
  if (i < a.n) {
    a.to[i] = pattern_at(i, a.seed);
  }
}

/* Writes whole numbers from -3 to 3, so that floats hold their sums and products exactly. */
KERNEL(small_integers, float *to; long n; int seed;) {
  if (i < a.n) {
    a.to[i] = (float)((int)(pattern_at(i, a.seed) % 7) - 3);
  }
}

/* Looks for a word that is not the pattern plus `added`. If there is any, sets *wrong to one more than the low 31 bits
 * of one such word's index. */
KERNEL(find_wrong, unsigned *wrong; const unsigned *values; long n; int seed; int added;) {
  if (i < a.n && a.values[i] != pattern_at(i, a.seed) + a.added) {
    *a.wrong = 1 + (i & 0x7fffffff);
  }
}

struct __attribute__((aligned(16))) four_words {
  unsigned at[4];
};

/* Adds one to each word. A thread takes four words, because only wide loads can saturate the memory bus. */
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

/* A loop over 0 to 7. It must be unrolled, or the arrays that it indexes would not stay in registers. */
#define EIGHT_TIMES(index) _Pragma("GCC unroll 8") for (int index = 0; index < 8; index++)

/* Multiplies matrices: product[rows][columns] = left × right[depth][columns], with left stored as [depth][rows].
 * A thread keeps a tile of 8 × 8 sums in registers, so that it does 64 multiply-adds for every 16 floats it loads. */
KERNEL(multiply, struct eight_floats *product; const struct eight_floats *left; const struct eight_floats *right;
       int row_tiles; int column_tiles; int depth;) {
  unsigned column = (unsigned)i % (unsigned)a.column_tiles;
  unsigned row = (unsigned)i / (unsigned)a.column_tiles;
  if (row >= (unsigned)a.row_tiles) {
    return;
  }

  struct eight_floats sums[8];
  EIGHT_TIMES(y) {
    EIGHT_TIMES(x) {
      sums[y].at[x] = 0;
    }
  }

  for (long k = 0; k < a.depth; k++) {
    struct eight_floats left = a.left[k * a.row_tiles + row];
    struct eight_floats right = a.right[k * a.column_tiles + column];
    EIGHT_TIMES(y) {
      EIGHT_TIMES(x) {
        sums[y].at[x] += left.at[y] * right.at[x];
      }
    }
  }

  EIGHT_TIMES(y) {
    a.product[(row * 8L + y) * a.column_tiles + column] = sums[y];
  }
}

HOST_MODULE(gorun_synthetic_module, HOST_KERNEL(pattern), HOST_KERNEL(small_integers), HOST_KERNEL(find_wrong),
            HOST_KERNEL(increment), HOST_KERNEL(multiply))
