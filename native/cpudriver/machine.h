/* The machine that the CPU driver and its NVML present, as the environment describes it.
 *
 * A device has a physical index, which NVML uses, and an ordinal (CUdevice) among the devices that
 * CUDA_VISIBLE_DEVICES shows to the process. */
#ifndef GORUN_CPUDRIVER_MACHINE_H
#define GORUN_CPUDRIVER_MACHINE_H

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum {
  MACHINE_MAX_DEVICES = 16,
  MACHINE_MAX_THREADS_PER_BLOCK = 1024,
  MACHINE_MULTIPROCESSORS = 4,
};

/* A device's UUID is these 15 bytes, followed by its physical index. The format spells the same bytes as text. */
#define MACHINE_UUID_PREFIX "gorun-cpu-devic"
#define MACHINE_UUID_FORMAT "GPU-676f7275-6e2d-6370-752d-6465766963%02x"

/* Returns an environment variable's value as a whole number: `fallback` if it is unset, and 0 if it is malformed. */
static inline uint64_t machine_setting(const char *variable, uint64_t fallback) {
  const char *text = getenv(variable);
  if (!text || !*text) {
    return fallback;
  }

  char *end;
  uint64_t value = strtoull(text, &end, 10);
  if (*end || *text == '-') {
    return 0;
  }
  return value;
}

/* Returns the number of physical devices, or 0 if the setting is invalid. */
static inline int machine_device_count(void) {
  uint64_t count = machine_setting("GORUN_CPU_DEVICES", 1);
  return count <= MACHINE_MAX_DEVICES ? (int)count : 0;
}

/* Returns the size of each device's memory, or 0 if the setting is invalid. The default is half of the host's. */
static inline uint64_t machine_memory_bytes(void) {
  uint64_t host_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
  return machine_setting("GORUN_CPU_MEMORY", host_bytes / 2);
}

/* Returns the directory through which processes share their devices, or null if this one has its own. */
static inline const char *machine_shared_dir(void) {
  const char *dir = getenv("GORUN_CPU_DEVICE_DIR");
  return dir && *dir ? dir : NULL;
}

/* Returns the speed of each direction of a shared device's link to the host, or 0 if the setting is invalid. By
 * default only the host's memory limits it. */
static inline uint64_t machine_link_bytes_per_second(void) {
  return machine_setting("GORUN_CPU_LINK_SPEED", UINT64_MAX);
}

/* Returns the number under which NVML lists this process, or 0 if it does not. In a container, NVML knows a process by
 * another number than its own, which GORUN_CPU_NVML_PID imitates. */
static inline unsigned machine_nvml_pid(void) {
  return (unsigned)machine_setting("GORUN_CPU_NVML_PID", (uint64_t)getpid());
}

/* Returns the bytes that this process has on a device that is not shared. libcuda.so.1 exports it for NVML. */
__attribute__((visibility("default"))) uint64_t gorunCpuDeviceUsage(int physical);

#endif
