/* One stage of residual vector quantisation, in small kernels.
 *
 * Points are stored as [dim][batch] and distances as [centroid][batch], so that neighbouring threads read neighbouring
 * floats. Codebooks and sums are [centroid][dim]. workloads/rvq/model.go launches these kernels. After a change in
 * what they do, run `make generate` to remake rvq.ptx. */
#include "../cuda/kernel.h"

/* A key has a distance in its high half and an index in its low half. The smallest key is therefore the nearest item,
 * and a tie goes to the lowest index. Distances are never negative, so their bits sort in the same order. */
typedef unsigned long long key;
#define NO_KEY (~0ULL) /* larger than any real key */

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

/* Returns the least of keys[first], keys[first + stride], ... below count. */
DEVICE key least(const key *keys, int first, int stride, int count) {
  key best = NO_KEY;
#ifdef __CUDA__
  enum {
    AT_ONCE = 24
  };

  /* These kernels must take less time than a launch. Loads that do not depend on one another share one trip to memory,
   * so this loads a batch first and compares afterwards. A load past the end repeats the batch's first. */
  for (int base = first; base < count; base += AT_ONCE * stride) {
    key loaded[AT_ONCE];
#pragma unroll
    for (int j = 0; j < AT_ONCE; j++) {
      int index = base + j * stride;
      loaded[j] = keys[index < count ? index : base];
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

/* The two strides let it take both points and centroids, whose layouts differ. */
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

enum {
  CENTROIDS_PER_THREAD = 4
};

/* A thread takes one point and several centroids, so that it loads each coordinate of the point only once. */
KERNEL(dot_products, float *dots; const float *points; const float *codebook; int batch; int centroids; int dim;) {
  long point = (unsigned)i % (unsigned)a.batch;
  long first = (unsigned)i / (unsigned)a.batch * (long)CENTROIDS_PER_THREAD;
  if (first >= a.centroids) {
    return;
  }

  /* Past the last centroid, a thread repeats its first one and discards the result. */
  const float *row[CENTROIDS_PER_THREAD];
  float sum[CENTROIDS_PER_THREAD] = {0, 0, 0, 0};
  for (int j = 0; j < CENTROIDS_PER_THREAD; j++) {
    long centroid = first + j < a.centroids ? first + j : first;
    row[j] = a.codebook + centroid * a.dim;
  }

  for (long d = 0; d < a.dim; d++) {
    for (int j = 0; j < CENTROIDS_PER_THREAD; j++) {
      sum[j] += a.points[d * a.batch + point] * row[j][d];
    }
  }

  for (int j = 0; j < CENTROIDS_PER_THREAD; j++) {
    if (first + j < a.centroids) {
      a.dots[(first + j) * a.batch + point] = sum[j];
    }
  }
}

/* Turns dot products into squared distances, in place. */
KERNEL(distances, float *matrix; const float *point_norms; const float *centroid_norms; int batch; int centroids;) {
  unsigned point = (unsigned)i % (unsigned)a.batch;
  unsigned centroid = (unsigned)i / (unsigned)a.batch;
  if (centroid >= (unsigned)a.centroids) {
    return;
  }

  float distance = a.point_norms[point] + a.centroid_norms[centroid] - 2 * a.matrix[i];
  a.matrix[i] = distance > 0 ? distance : 0; /* rounding can make it negative */
}

/* Finds each point's nearest centroid within one part of the codebook. A part is every parts-th centroid. */
KERNEL(nearest_in_part, key *nearest; const float *matrix; int batch; int centroids; int parts;) {
  long point = i % a.batch;
  long part = i / a.batch;
  if (part >= a.parts) {
    return;
  }

  key best = NO_KEY;
  for (long centroid = part; centroid < a.centroids; centroid += a.parts) {
    key candidate = make_key(a.matrix[centroid * a.batch + point], centroid);
    best = candidate < best ? candidate : best;
  }
  a.nearest[i] = best;
}

/* Labels each point that no centroid has taken with the nearest of its parts' nearest centroids. */
KERNEL(label_nearest, int *labels; const key *nearest; const int *taken; int batch; int parts;) {
  if (i < a.batch && !a.taken[i]) {
    a.labels[i] = index_of(least(a.nearest, (int)i, a.batch, a.batch * a.parts));
  }
}

/* Subtracts from each point its centroid, which leaves the residual for the next stage. */
KERNEL(subtract, float *points; const float *codebook; const int *labels; int batch; int dim;) {
  long point = i % a.batch;
  long d = i / a.batch;
  if (d < a.dim) {
    a.points[i] -= a.codebook[(long)a.labels[point] * a.dim + d];
  }
}

/* Counts and sums the points of each centroid. */
KERNEL(accumulate, float *counts; float *sums; const float *points; const int *labels; int batch; int dim;) {
  long point = i % a.batch;
  long d = i / a.batch;
  if (d >= a.dim) {
    return;
  }

  if (d == 0) {
    atomic_add(&a.counts[a.labels[point]], 1);
  }
  atomic_add(&a.sums[(long)a.labels[point] * a.dim + d], a.points[i]);
}

/* In a balanced assignment, each centroid in turn takes its nearest free points. That is a tournament of six launches:
 * mask_taken, narrow to the heats' winners, narrow to the finalists, pick, and scatter for the labels and for `taken`.
 */

/* Makes each point's key from one centroid's row of distances. A point that is taken gets NO_KEY. */
KERNEL(mask_taken, key *keys; const float *row; const int *taken; int batch;) {
  if (i >= a.batch) {
    return;
  }

  key candidate = make_key(a.row[i], i);
  key mask = -(key)a.taken[i]; /* all ones if it is taken */
  a.keys[i] = candidate | mask;
}

/* One level of a tournament: winners[i] is the least of every winner_count-th entrant. */
KERNEL(narrow, key *winners; const key *entrants; int winner_count; int entrant_count;) {
  if (i < a.winner_count) {
    a.winners[i] = least(a.entrants, (int)i, a.winner_count, a.entrant_count);
  }
}

/* Picks `quota` winners on one thread. After each, it removes that point and replays the heat and the final that the
 * point was in. A pick is -1 once no point is free. */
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

    int point = index_of(winner);
    int heat = point % a.heat_count;
    int final = heat % a.final_count;
    a.keys[point] = NO_KEY;
    a.heats[heat] = least(a.keys, heat, a.heat_count, a.batch);
    a.finals[final] = least(a.heats, final, a.final_count, a.heat_count);
  }
}

/* Writes the value at each picked point. */
KERNEL(scatter, int *to; const int *picks; int quota; int value;) {
  if (i < a.quota && a.picks[i] >= 0) {
    a.to[a.picks[i]] = a.value;
  }
}

HOST_MODULE(gorun_rvq_module, HOST_KERNEL(fill), HOST_KERNEL(copy), HOST_KERNEL(squared_norms),
            HOST_KERNEL(dot_products), HOST_KERNEL(distances), HOST_KERNEL(nearest_in_part), HOST_KERNEL(label_nearest),
            HOST_KERNEL(subtract), HOST_KERNEL(accumulate), HOST_KERNEL(mask_taken), HOST_KERNEL(narrow),
            HOST_KERNEL(pick), HOST_KERNEL(scatter))
