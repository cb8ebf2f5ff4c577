/* A model of what HAMi-core cost each CUDA call before its five per-call fixes. It does the same kinds
 * of operation, as often, and nothing else: it keeps no limit.
 *
 * GORUN_MODEL_COSTS names the costs to pay, and GORUN_MODEL_REGION the file that a job's processes share. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "../hook/hook.h"

enum {
  SLOTS = 4352,
  RUNNING = 1,
  DEBUG_LEVEL = 4
};

/* Volatile throughout, because HAMi ships unoptimised: every access is made. */
static volatile struct {
  atomic_int processes;
  int recent_kernel;
  uint64_t compute_limit;
  int64_t last_kernel_time;

  struct {
    int pid, status;
    char accounts[1200]; /* a slot also holds each device's usage, so a scan takes a cache line a slot */
  } slots[SLOTS];
} *region;

static struct {
  bool getenv, slots, clock, limiter, devicecount;
} pays;

static void join(void) {
  const char *costs = getenv("GORUN_MODEL_COSTS"), *path = getenv("GORUN_MODEL_REGION");
#define SWITCH(cost) pays.cost = !costs || strstr(costs, #cost)
  SWITCH(getenv), SWITCH(slots), SWITCH(clock), SWITCH(limiter), SWITCH(devicecount);
  int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
  if (path && (fd < 0 || ftruncate(fd, sizeof *region))) {
    perror(path);
  }
  region = mmap(NULL, sizeof *region, PROT_READ | PROT_WRITE, path ? MAP_SHARED : MAP_SHARED | MAP_ANONYMOUS, fd, 0);
  if (region == MAP_FAILED) {
    abort(); /* going on without the costs would void the measurement */
  }
  if (fd >= 0) {
    close(fd);
  }
  int slot = atomic_fetch_add(&region->processes, 1) % SLOTS;
  region->slots[slot].pid = getpid();
  region->slots[slot].status = RUNNING;
}

static void check_initialised(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, join);
}

/* 1: each log statement reads the level from the environment again. */
static void log_statements(int count) {
  while (pays.getenv && count--) {
    const char *volatile level = getenv("LIBCUDA_LOG_LEVEL");
    if (level && atoi(getenv("LIBCUDA_LOG_LEVEL")) >= DEBUG_LEVEL) {
      fputs("[gorun hami-model] a call\n", stderr);
    }
  }
}

/* 2: the process finds its own slot by scanning, with a system call for each slot. */
static int scan_slots(void) {
  for (int slot = 0; pays.slots && slot < region->processes && slot < SLOTS; slot++) {
    if (region->slots[slot].pid == getpid()) {
      return region->slots[slot].status;
    }
  }
  return RUNNING;
}

/* 3: the time and a mutex, to store a timestamp that changes once a second. */
static void stamp_time(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static time_t stamped;
  time_t now = time(NULL);
  pthread_mutex_lock(&lock);
  if (now != stamped) {
    region->last_kernel_time = stamped = now;
  }
  pthread_mutex_unlock(&lock);
}

/* 4: with no limit set, the limiter still reads and writes shared memory, and reads its limit twice. */
static void idle_limiter(void) {
  (void)region->recent_kernel;
  region->recent_kernel = 2;
  for (int reads = 0; reads < 2; reads++) {
    check_initialised();
    (void)region->compute_limit;
  }
}

static void before_call(int logs) {
  if (!region) {
    check_initialised();
  }
  log_statements(logs);
}

static void before_memory_call(int logs) {
  before_call(logs);
  scan_slots();
}

static void before_launch(int logs) {
  before_memory_call(logs);
  if (pays.clock) {
    stamp_time();
  }
  if (pays.limiter) {
    idle_limiter();
  }
}

/* 5: an allocation asks for the device count, and does not use it. */
static void before_allocation(int logs) {
  before_memory_call(logs);
  if (pays.devicecount) {
    REAL(cuDeviceGetCount, &(int){0});
  }
}

/* Each row: what is paid, the log statements on the call's path, the symbol, its parameters and its arguments. */
#define WRAPPED(X)                                                                                                   \
  X(before_launch, 1, cuLaunchKernel, (CUfunction f, CUDA_LAUNCH_SHAPE, CUstream s, void **p, void **e),             \
    (f, gx, gy, gz, bx, by, bz, shared, s, p, e))                                                                    \
  X(before_launch, 1, cuLaunchKernelEx, (const CUlaunchConfig *c, CUfunction f, void **p, void **e), (c, f, p, e))   \
  X(before_allocation, 6, cuMemAlloc_v2, (CUdeviceptr * p, size_t n), (p, n))                                        \
  X(before_memory_call, 3, cuMemFree_v2, (CUdeviceptr p), (p))                                                       \
  X(before_memory_call, 2, cuMemcpyHtoD_v2, (CUdeviceptr t, const void *f, size_t n), (t, f, n))                     \
  X(before_memory_call, 2, cuMemcpyDtoH_v2, (void *t, CUdeviceptr f, size_t n), (t, f, n))                           \
  X(before_memory_call, 2, cuMemcpyAsync, (CUdeviceptr t, CUdeviceptr f, size_t n, CUstream s), (t, f, n, s))        \
  X(before_memory_call, 2, cuMemcpyHtoDAsync_v2, (CUdeviceptr t, const void *f, size_t n, CUstream s), (t, f, n, s)) \
  X(before_memory_call, 2, cuMemcpyDtoHAsync_v2, (void *t, CUdeviceptr f, size_t n, CUstream s), (t, f, n, s))       \
  X(before_memory_call, 2, cuMemcpyDtoDAsync_v2, (CUdeviceptr t, CUdeviceptr f, size_t n, CUstream s), (t, f, n, s)) \
  X(before_memory_call, 1, cuMemsetD8Async, (CUdeviceptr t, unsigned char v, size_t n, CUstream s), (t, v, n, s))    \
  X(before_call, 2, cuStreamSynchronize, (CUstream s), (s))                                                          \
  X(before_call, 1, cuCtxGetCurrent, (CUcontext * c), (c))                                                           \
  X(before_call, 1, cuCtxGetDevice, (CUdevice * d), (d))

#define UNWRAP(...) __VA_ARGS__
#define WRAPPER(before, logs, symbol, parameters, arguments) \
  CUresult symbol parameters {                               \
    before(logs);                                            \
    return REAL(symbol, UNWRAP arguments);                   \
  }
WRAPPED(WRAPPER)

#define HOOK(before, logs, symbol, parameters, arguments) CUDA_HOOK(symbol, NULL),
const struct hook hooks[] = {WRAPPED(HOOK) END_OF_HOOKS};
