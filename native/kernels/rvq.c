/* One stage of residual vector quantisation, in small kernels.
 *
 * Points are stored [dim][batch] and distances [centroid][batch], so that neighbouring threads read
 * neighbouring floats. Codebooks and sums are [centroid][dim]. */
#include "../cuda/kernel.h"

/* A distance in the high half and an index in the low, so that the smallest key is the nearest item
 * and ties go to the lowest index. Distances are never negative, so their bits sort as they do. */
typedef unsigned long long key;
#define NO_KEY (~0ULL)

DEVICE key make_key(float distance, long index) {
  union {
    float value;
    unsigned bits;
  } pun = {distance};

  return (key)pun.bits << 32 | (key)index;
}

DEVICE int index_of(key k) {
  return (int)(k & 0xffffffffu);
}

/* The least of keys[first], keys[first + stride], ... below count. */
DEVICE key least(const key *keys, int first, int stride, int count) {
  key best = NO_KEY;
#ifdef __CUDA__
  enum {
    AT_ONCE = 24
  };

  /* Loads that do not wait for one another cost one trip to memory, and these kernels must be
   * shorter than a launch. */
  for (int base = first; base < count; base += AT_ONCE * stride) {
    key loaded[AT_ONCE];
#pragma unroll
    for (int j = 0; j < AT_ONCE; j++) {
      loaded[j] = keys[base + j * stride < count ? base + j * stride : base];
    }
#pragma unroll
    for (int j = 0; j < AT_ONCE; j++) {
      best = loaded[j] < best ? loaded[j] : best;
    }
  }
#else
  for (int j = first; j < count; j += stride) {
    best = keys[j] < best ? keys[j] : best;
  }
#endif
  return best;
}

KERNEL(fill, int *to; long n; int value;) {
  if (i < a.n) {
    a.to[i] = a.value;
  }
}

KERNEL(copy, float *to; const float *from; long n;) {
  if (i < a.n) {
    a.to[i] = a.from[i];
  }
}

KERNEL(squared_norms, float *norms; const float *vectors; int n; int dim; int item_stride; int dim_stride;) {
  if (i >= a.n) {
    return;
  }
  float sum = 0;
  for (long d = 0; d < a.dim; d++) {
    float value = a.vectors[i * a.item_stride + d * a.dim_stride];
    sum += value * value;
  }
  a.norms[i] = sum;
}

/* A thread takes one point and four centroids, to load each coordinate of the point once for all four. */
KERNEL(dot_products, float *dots; const float *points; const float *codebook; int batch; int centroids; int dim;) {
  long p = (unsigned)i % (unsigned)a.batch, first = (unsigned)i / (unsigned)a.batch * 4L;
  if (first >= a.centroids) {
    return;
  }
  const float *row[4];
  float sum[4] = {0, 0, 0, 0};
  for (int j = 0; j < 4; j++) {
    row[j] = a.codebook + (first + j < a.centroids ? first + j : first) * a.dim;
  }
  for (long d = 0; d < a.dim; d++) {
    for (int j = 0; j < 4; j++) {
      sum[j] += a.points[d * a.batch + p] * row[j][d];
    }
  }
  for (int j = 0; j < 4; j++) {
    if (first + j < a.centroids) {
      a.dots[(first + j) * a.batch + p] = sum[j];
    }
  }
}

/* Turns dot products into squared distances, in place. */
KERNEL(distances, float *matrix; const float *point_norms; const float *centroid_norms; int batch; int centroids;) {
  unsigned p = (unsigned)i % (unsigned)a.batch, c = (unsigned)i / (unsigned)a.batch;
  if (c >= (unsigned)a.centroids) {
    return;
  }
  float distance = a.point_norms[p] + a.centroid_norms[c] - 2 * a.matrix[i];
  a.matrix[i] = distance > 0 ? distance : 0;
}

/* For each point, its nearest among every parts-th centroid. */
KERNEL(nearest_in_part, key *nearest; const float *matrix; int batch; int centroids; int parts;) {
  long p = i % a.batch, part = i / a.batch;
  if (part >= a.parts) {
    return;
  }
  key best = NO_KEY;
  for (long c = part; c < a.centroids; c += a.parts) {
    key candidate = make_key(a.matrix[c * a.batch + p], c);
    best = candidate < best ? candidate : best;
  }
  a.nearest[i] = best;
}

/* Gives its nearest centroid to each point that no centroid has taken. */
KERNEL(label_nearest, int *labels; const key *nearest; const int *taken; int batch; int parts;) {
  if (i < a.batch && !a.taken[i]) {
    a.labels[i] = index_of(least(a.nearest, (int)i, a.batch, a.batch * a.parts));
  }
}

KERNEL(subtract, float *points; const float *codebook; const int *labels; int batch; int dim;) {
  long p = i % a.batch, d = i / a.batch;
  if (d < a.dim) {
    a.points[i] -= a.codebook[(long)a.labels[p] * a.dim + d];
  }
}

KERNEL(accumulate, float *counts; float *sums; const float *points; const int *labels; int batch; int dim;) {
  long p = i % a.batch, d = i / a.batch;
  if (d >= a.dim) {
    return;
  }
  if (d == 0) {
    atomic_add(&a.counts[a.labels[p]], 1);
  }
  atomic_add(&a.sums[(long)a.labels[p] * a.dim + d], a.points[i]);
}

/* The six launches of one centroid's turn: mask, narrow twice, pick, label, take. */

KERNEL(mask_taken, key *keys; const float *row; const int *taken; int batch;) {
  if (i >= a.batch) {
    return;
  }
  key k = make_key(a.row[i], i);
  a.keys[i] = k | -(key)a.taken[i];
}

/* One level of a tournament: winners[i] is the least of every winner_count-th entrant. */
KERNEL(narrow, key *winners; const key *entrants; int winner_count; int entrant_count;) {
  if (i < a.winner_count) {
    a.winners[i] = least(a.entrants, (int)i, a.winner_count, a.entrant_count);
  }
}

/* Takes the tournament's winner quota times, replaying the winner's heats in between. */
KERNEL(pick, int *picks; key * keys; key * heats; key * finals; int quota; int batch; int heat_count;
       int final_count;) {
  if (i != 0) {
    return;
  }
  for (int n = 0; n < a.quota; n++) {
    key winner = least(a.finals, 0, 1, a.final_count);
    a.picks[n] = winner == NO_KEY ? -1 : index_of(winner);
    if (winner == NO_KEY || n + 1 == a.quota) {
      continue;
    }
    int point = index_of(winner), heat = point % a.heat_count, final = heat % a.final_count;
    a.keys[point] = NO_KEY;
    a.heats[heat] = least(a.keys, heat, a.heat_count, a.batch);
    a.finals[final] = least(a.heats, final, a.final_count, a.heat_count);
  }
}

KERNEL(scatter, int *to; const int *picks; int quota; int value;) {
  if (i < a.quota && a.picks[i] >= 0) {
    a.to[a.picks[i]] = a.value;
  }
}

HOST_MODULE(gorun_rvq_module, HOST_KERNEL(fill), HOST_KERNEL(copy), HOST_KERNEL(squared_norms),
            HOST_KERNEL(dot_products), HOST_KERNEL(distances), HOST_KERNEL(nearest_in_part), HOST_KERNEL(label_nearest),
            HOST_KERNEL(subtract), HOST_KERNEL(accumulate), HOST_KERNEL(mask_taken), HOST_KERNEL(narrow),
            HOST_KERNEL(pick), HOST_KERNEL(scatter))
