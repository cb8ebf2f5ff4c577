/* The kernel that stands in for every collective. After a change, run `make generate` to remake kernel.ptx. */
#include "../cuda/kernel.h"
#include "transfer.h"

#ifdef __CUDA__

DEVICE long now_ns(void) {
  long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

DEVICE void wait_until(long deadline_ns) {
  while (now_ns() < deadline_ns) {
    asm volatile("nanosleep.u32 200;");
  }
}

#else

#include <time.h>

DEVICE long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* Spins at the end, because a sleep overshoots by more than a small collective takes. */
DEVICE void wait_until(long deadline_ns) {
  const long spin_ns = 100000;

  for (long left = deadline_ns - now_ns(); left > 0; left = deadline_ns - now_ns()) {
    if (left > spin_ns) {
      long sleep_ns = left - spin_ns;
      nanosleep(&(struct timespec){sleep_ns / 1000000000L, sleep_ns % 1000000000L}, NULL);
    }
  }
}

#endif

struct __attribute__((aligned(WORD_BYTES))) word {
  unsigned at[4];
};

union float_bits {
  float value;
  unsigned bits;
};

union double_bits {
  double value;
  unsigned long bits;
};

/* A loop over 0 to 3. It must be unrolled, or the arrays that it indexes would not stay in registers. */
#define FOUR_TIMES(index) _Pragma("GCC unroll 4") for (int index = 0; index < 4; index++)

DEVICE unsigned scale_float32(unsigned bits, float scale) {
  union float_bits number;
  number.bits = bits;
  number.value *= scale;
  return number.bits;
}

DEVICE unsigned scale_bfloat16(unsigned bits, float scale) {
  return scale_float32(bits << 16, scale) >> 16;
}

/* Shifted into a float's place, a half is its own value times 2^-112, so it scales the same. It saturates. */
DEVICE unsigned scale_float16(unsigned bits, float scale) {
  const unsigned sign = 0x8000, largest = 0x7bff;

  unsigned magnitude = (bits & (sign - 1));
  if (magnitude > largest) {
    return bits; /* infinity and NaN must reach a gradient scaler */
  }

  magnitude = scale_float32(magnitude << 13, scale < 0 ? -scale : scale) >> 13;
  return ((bits & sign) ^ (scale < 0 ? sign : 0)) | (magnitude < largest ? magnitude : largest);
}

/* Scales 32 bits of a floating-point type of 16 or 32 bits. */
DEVICE unsigned scale_packed(unsigned bits, int type, float scale) {
  switch (type) {
  case TYPE_FLOAT16:
    return scale_float16(bits & 0xffff, scale) | scale_float16(bits >> 16, scale) << 16;
  case TYPE_BFLOAT16:
    return scale_bfloat16(bits & 0xffff, scale) | scale_bfloat16(bits >> 16, scale) << 16;
  default:
    return scale_float32(bits, scale);
  }
}

DEVICE int is_packed_float(int type) {
  return type == TYPE_FLOAT16 || type == TYPE_BFLOAT16 || type == TYPE_FLOAT32;
}

/* Leaves an 8-bit float as it is. */
DEVICE unsigned long scale_element(unsigned long bits, struct transfer t) {
  if (t.scale == 1) {
    return bits;
  }

  if (is_packed_float(t.type)) {
    return scale_packed(bits, t.type, t.scale);
  }

  if (t.type == TYPE_FLOAT64) {
    union double_bits number;
    number.bits = bits;
    number.value *= t.scale;
    return number.bits;
  }

  return t.type <= TYPE_UINT64 ? bits * (long)t.scale : bits;
}

/* Returns 1 for an integer, which is a valid index and count. A float is from 0.5 to 1, of either sign: zeros
 * would draw less power than real data, and so flatter the kernels that follow. */
DEVICE unsigned long invent_element(long index, int type) {
  unsigned long noise = (index + 1) * 0x9e3779b97f4a7c15ul;
  noise = (noise ^ (noise >> 32)) * 0xbf58476d1ce4e5b9ul;

  switch (type) {
  case TYPE_FLOAT64:
    return (noise & 0x800ffffffffffffful) | 0x3fe0000000000000ul;
  case TYPE_FLOAT32:
    return (noise >> 32 & 0x807fffff) | 0x3f000000;
  case TYPE_BFLOAT16:
    return (noise >> 48 & 0x807f) | 0x3f00;
  case TYPE_FLOAT16:
    return (noise >> 48 & 0x83ff) | 0x3800;
  case TYPE_FLOAT8_E4M3:
    return (noise >> 56 & 0x87) | 0x30;
  case TYPE_FLOAT8_E5M2:
    return (noise >> 56 & 0x83) | 0x38;
  default:
    return 1;
  }
}

/* Defines a function that writes the elements of one width, from `first` on. Four loads are in flight at a time. */
#define DEFINE_WRITE_ELEMENTS(name, element)                                               \
  DEVICE void name(long first, struct transfer t) {                                        \
    long count = t.bytes / (long)sizeof(element);                                          \
    for (; first < count; first += 4 * t.threads) {                                        \
      element loaded[4] = {0};                                                             \
      FOUR_TIMES(k) {                                                                      \
        long at = first + k * t.threads;                                                   \
        if (at < count) {                                                                  \
          loaded[k] = t.from ? ((const element *)t.from)[at] : invent_element(at, t.type); \
        }                                                                                  \
      }                                                                                    \
      FOUR_TIMES(k) {                                                                      \
        long at = first + k * t.threads;                                                   \
        element scaled = scale_element(loaded[k], t);                                      \
        ROLLED for (long copy = 0; at < count && copy < t.copies; copy++) {                \
          ((element *)t.to)[copy * count + at] = scaled;                                   \
        }                                                                                  \
      }                                                                                    \
    }                                                                                      \
  }

/* Keeps a loop from being unrolled, which would only lengthen the PTX. */
#ifdef __CUDA_ARCH__
#define ROLLED _Pragma("GCC unroll 1")
#else
#define ROLLED
#endif

DEFINE_WRITE_ELEMENTS(write_bytes, unsigned char)
DEFINE_WRITE_ELEMENTS(write_shorts, unsigned short)
DEFINE_WRITE_ELEMENTS(write_ints, unsigned)
DEFINE_WRITE_ELEMENTS(write_longs, unsigned long)

/* Writes as much as it can in whole words, since only they let a few multiprocessors keep up with NVLink.
 * Returns how many bytes of a copy that is. */
DEVICE long write_words(long thread, struct transfer t) {
  unsigned long addresses = (unsigned long)t.to | (unsigned long)t.from | (t.copies > 1 ? t.bytes : 0);
  int can_scale = t.scale == 1 || is_packed_float(t.type);
  if (!t.from || addresses % WORD_BYTES != 0 || !can_scale) {
    return 0;
  }

  long count = t.bytes / WORD_BYTES;

  for (long first = thread; first < count; first += 4 * t.threads) {
    struct word loaded[4];
    FOUR_TIMES(k) {
      long at = first + k * t.threads;
      loaded[k] = ((const struct word *)t.from)[at < count ? at : first];
    }

    FOUR_TIMES(k) {
      if (t.scale != 1) {
        FOUR_TIMES(part) {
          loaded[k].at[part] = scale_packed(loaded[k].at[part], t.type, t.scale);
        }
      }

      long at = first + k * t.threads;
      ROLLED for (long copy = 0; at < count && copy < t.copies; copy++) {
        ((struct word *)t.to)[copy * count + at] = loaded[k];
      }
    }
  }

  return count * WORD_BYTES;
}

/* Reads also_read once, or until the deadline. A load of one byte brings in a whole sector of 32. */
DEVICE void read_until(long thread, struct transfer t, long deadline_ns) {
  const long sector_bytes = 32;
  const long stride = t.threads * sector_bytes;
  const volatile char *memory = t.also_read;

  for (long at = thread * sector_bytes; at + 3 * stride < t.also_read_bytes; at += 4 * stride) {
    if (now_ns() >= deadline_ns) {
      return;
    }

    FOUR_TIMES(k) {
      char unused = memory[at + k * stride];
      (void)unused;
    }
  }
}

/* The name begins as NCCL's kernels do, so that tools that read traces count it as communication. */
KERNEL(ncclDevKernel_Predicted, struct transfer transfer;) {
  struct transfer t = a.transfer;
  long deadline_ns = now_ns() + t.duration_ns;
  long written = write_words(i, t);

  switch (t.element_bytes) {
  case 1:
    write_bytes(written + i, t);
    break;
  case 2:
    write_shorts(written / 2 + i, t);
    break;
  case 4:
    write_ints(written / 4 + i, t);
    break;
  default:
    write_longs(written / 8 + i, t);
  }

  if (t.duration_ns == 0) {
    return;
  }

  long late_ns = now_ns() - deadline_ns;
  if (i == 0 && late_ns > 0) {
    *t.overrun_ns = *t.overrun_ns + late_ns;
  }

  read_until(i, t, deadline_ns);
  wait_until(deadline_ns);
}

HOST_MODULE(ncclsim_module, WAITING_KERNEL(ncclDevKernel_Predicted))
