/* The machine that the CPU driver and its NVML present, which the environment describes. */
#ifndef GORUN_MACHINE_H
#define GORUN_MACHINE_H

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum {
  MAX_DEVICES = 16
};

/* A device's UUID is this prefix and its physical index, as one byte. */
#define UUID_PREFIX_BYTES "gorun-cpu-devic"
#define UUID_FORMAT "GPU-676f7275-6e2d-6370-752d-6465766963%02x"

/* A variable's whole-number value, fallback if it is unset, and 0 if it is malformed. */
static inline uint64_t machine_setting(const char *variable, uint64_t fallback) {
  const char *text = getenv(variable);
  if (!text || !*text) {
    return fallback;
  }
  char *end;
  uint64_t value = strtoull(text, &end, 10);
  return *end || *text == '-' ? 0 : value;
}

static inline int machine_devices(void) {
  uint64_t count = machine_setting("GORUN_CPU_DEVICES", 1);
  return count <= MAX_DEVICES ? (int)count : 0;
}

static inline uint64_t machine_capacity(void) {
  return machine_setting("GORUN_CPU_MEMORY", (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2);
}

/* The bytes that this process holds on a physical device. libcuda.so.1 exports it for NVML. */
__attribute__((visibility("default"))) uint64_t gorunCpuDeviceUsage(int physical);

#endif
