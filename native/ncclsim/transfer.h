/* The arguments of the stand-in's kernel. */
#ifndef GORUN_NCCLSIM_TRANSFER_H
#define GORUN_NCCLSIM_TRANSFER_H

/* NCCL's data types, in its order. */
enum data_type {
  TYPE_INT8,
  TYPE_UINT8,
  TYPE_INT32,
  TYPE_UINT32,
  TYPE_INT64,
  TYPE_UINT64,
  TYPE_FLOAT16,
  TYPE_FLOAT32,
  TYPE_FLOAT64,
  TYPE_BFLOAT16,
  TYPE_FLOAT8_E4M3,
  TYPE_FLOAT8_E5M2,
  TYPE_COUNT,
};

enum {
  WORD_BYTES = 16, /* the widest load */
};

/* Writes `copies` copies of `from`, times `scale`, one after another at `to`. The two may be the same memory. */
struct transfer {
  char *to;
  const char *from; /* null to invent the values */
  long bytes;       /* of one copy; may be 0 */
  long copies;
  double scale;
  int type;
  int element_bytes;

  /* Memory that NCCL would read too. The kernel reads it while it waits, to take its share of the memory bus. */
  const char *also_read;
  long also_read_bytes;

  /* The launch sets these. */
  long threads;
  long duration_ns;          /* each block stays for at least this long */
  volatile long *overrun_ns; /* in pinned memory; grows if the writing alone takes longer */
};

#endif
