/* HAMi's cache file, version 1.2, as its monitor reads it. Integers are native-endian. A device's index is NVML's,
 * within the container.
 *
 * The fields marked "ours" are in bytes that HAMi leaves spare, or that follow its layout. */
#ifndef GORUN_POLICY_HAMI_LAYOUT_H
#define GORUN_POLICY_HAMI_LAYOUT_H

#include <semaphore.h>
#include <stddef.h>
#include <stdint.h>

#define HAMI_MAGIC 19920718
#define HAMI_MAJOR_VERSION 1
#define HAMI_MINOR_VERSION 2
#define HAMI_DEVICES 16
#define HAMI_SLOTS 1024
#define HAMI_UUID_BYTES 96

#define HAMI_STATUS_RUNNING 1
/* A launch sets recent_kernel to this. The monitor lowers it by one at each of its rounds, 5 s apart. */
#define HAMI_KERNEL_JUST_NOW 2

/* Our mark. HAMi-core writes a zero over its first byte whenever it opens the file. */
#define HAMI_OUR_MARK 0x316d6168726f67ULL /* "gorham1" */

struct hami_header {
  int32_t magic; /* written last */
  uint32_t major_version;
  uint32_t minor_version;
  int32_t unused_sm_init_flag;
  uint64_t unused_owner_pid;
  sem_t slots_lock; /* never taken here, but valid for a HAMi-core that joins */
  uint64_t device_count;
  char uuids[HAMI_DEVICES][HAMI_UUID_BYTES];
};

struct hami_limits {
  uint64_t memory_bytes[HAMI_DEVICES];
  uint64_t compute_percent[HAMI_DEVICES]; /* 100 if there is no limit */
};

struct hami_memory {
  uint64_t context_bytes;
  uint64_t module_bytes;
  uint64_t buffer_bytes;
  uint64_t offset_bytes;
  uint64_t total_bytes;
  uint64_t unused[3];
};

struct hami_utilisation {
  uint64_t decoder_percent;
  uint64_t encoder_percent;
  uint64_t compute_percent;
  uint64_t unused[3];
};

/* One process. Some monitors sum the slots whatever their status, so a free one is all zeroes. */
struct hami_slot {
  int32_t pid;
  int32_t host_pid;
  struct hami_memory memory[HAMI_DEVICES];
  uint64_t unused_monitored_bytes[HAMI_DEVICES];
  struct hami_utilisation utilisation[HAMI_DEVICES];
  int32_t status;
  uint64_t unused_sequence;
  uint64_t unused;
  uint64_t signature; /* ours: see hami_signature */
};

struct hami_trailer {
  int32_t slot_count;
  int32_t utilisation_switch; /* the monitor writes 0 while no other container needs the GPU, and otherwise 1 */
  int32_t recent_kernel;
  int32_t priority;
  int64_t last_kernel_time; /* Unix seconds */
  sem_t start_lock;         /* like slots_lock */

  uint64_t mark;     /* ours */
  int64_t raised_at; /* ours: when recent_kernel was last raised, in Unix seconds */
};

/* It is never mapped or allocated: it gives the offsets. */
struct hami_file {
  struct hami_header header;
  struct hami_limits limits;
  struct hami_slot slots[HAMI_SLOTS];
  struct hami_trailer trailer;
};

/* The size of HAMi's own layout. Its file has one byte more. */
#define HAMI_LAYOUT_BYTES offsetof(struct hami_file, trailer.mark)

_Static_assert(HAMI_LAYOUT_BYTES == 2008952, "the layout is HAMi's");

/* It depends on the PID, because HAMi-core reuses a slot without clearing its spare bytes. */
static inline uint64_t hami_signature(int32_t pid) {
  return HAMI_OUR_MARK ^ (uint32_t)pid;
}

#endif
