/* A model of what HAMi-core cost each CUDA call before its five per-call fixes. It does the same kinds of operation,
 * as often, and nothing else: it enforces no limit. The five costs are:
 *
 *     getenv        each log statement reads the log level from the environment
 *     slots         a process scans a shared table to find its own slot
 *     clock         a launch reads the time and takes a mutex
 *     limiter       a launch runs the rate limiter, even with no limit set
 *     devicecount   an allocation asks the driver for the number of devices
 *
 * GORUN_MODEL_COSTS names the costs to include; the default is all. GORUN_MODEL_REGION names the file that a job's
 * processes share. */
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
  SLOT_COUNT = 4352,
  SLOT_USAGE_BYTES = 1200,
  STATUS_RUNNING = 1,
  LOG_LEVEL_DEBUG = 4,
  RECENT_KERNEL_MARK = 2,
  LIMIT_READS_PER_LAUNCH = 2,
};

struct slot {
  int pid;
  int status;
  char usage[SLOT_USAGE_BYTES]; /* HAMi keeps each device's usage here, so a scan touches a new cache line per slot */
};

struct region {
  atomic_int process_count;
  int recent_kernel;
  uint64_t compute_limit;
  int64_t last_kernel_time; /* seconds */
  struct slot slots[SLOT_COUNT];
};

/* Volatile, because HAMi ships without optimisation and so makes every access. */
static volatile struct region *region;

static struct {
  bool getenv;
  bool slots;
  bool clock;
  bool limiter;
  bool devicecount;
} costs;

static bool is_included(const char *cost) {
  const char *chosen = getenv("GORUN_MODEL_COSTS");
  return !chosen || strstr(chosen, cost);
}

/* Maps the job's file, or anonymous memory if there is none. Returns MAP_FAILED on failure. */
static void *map_region(const char *path) {
  if (!path) {
    return mmap(NULL, sizeof *region, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  }

  int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0 || ftruncate(fd, sizeof *region) != 0) {
    perror(path);
    return MAP_FAILED;
  }

  void *memory = mmap(NULL, sizeof *region, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  return memory;
}

/* Reads the settings, and takes a slot in the region. */
static void initialize(void) {
  costs.getenv = is_included("getenv");
  costs.slots = is_included("slots");
  costs.clock = is_included("clock");
  costs.limiter = is_included("limiter");
  costs.devicecount = is_included("devicecount");

  void *memory = map_region(getenv("GORUN_MODEL_REGION"));
  if (memory == MAP_FAILED) {
    abort(); /* going on without the costs would make the measurement invalid */
  }
  region = memory;

  int slot = atomic_fetch_add(&region->process_count, 1) % SLOT_COUNT;
  region->slots[slot].pid = getpid();
  region->slots[slot].status = STATUS_RUNNING;
}

static void initialize_once(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize);
}

/* The cost "getenv". */
static void run_log_statements(int count) {
  for (int i = 0; i < count; i++) {
    const char *volatile level = getenv("LIBCUDA_LOG_LEVEL");
    if (level && atoi(getenv("LIBCUDA_LOG_LEVEL")) >= LOG_LEVEL_DEBUG) {
      fputs("[gorun hami-model] a call\n", stderr);
    }
  }
}

/* The cost "slots". It makes a system call for each slot that it passes. */
static int find_own_status(void) {
  for (int slot = 0; slot < region->process_count && slot < SLOT_COUNT; slot++) {
    if (region->slots[slot].pid == getpid()) {
      return region->slots[slot].status;
    }
  }
  return STATUS_RUNNING;
}

/* The cost "clock". It stores a timestamp that changes only once a second. */
static void store_kernel_time(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static time_t stored;

  time_t now = time(NULL);
  pthread_mutex_lock(&lock);
  if (now != stored) {
    stored = now;
    region->last_kernel_time = now;
  }
  pthread_mutex_unlock(&lock);
}

/* The cost "limiter". With no limit set, it still reads and writes shared memory. */
static void run_idle_limiter(void) {
  (void)region->recent_kernel;
  region->recent_kernel = RECENT_KERNEL_MARK;

  for (int reads = 0; reads < LIMIT_READS_PER_LAUNCH; reads++) {
    initialize_once();
    (void)region->compute_limit;
  }
}

/* Each of these four incurs the costs of one kind of call. `logs` is how many log statements are on the call's path. */

static void before_call(int logs) {
  if (!region) {
    initialize_once();
  }
  if (costs.getenv) {
    run_log_statements(logs);
  }
}

static void before_memory_call(int logs) {
  before_call(logs);
  if (costs.slots) {
    find_own_status();
  }
}

static void before_launch(int logs) {
  before_memory_call(logs);
  if (costs.clock) {
    store_kernel_time();
  }
  if (costs.limiter) {
    run_idle_limiter();
  }
}

static void before_allocation(int logs) {
  before_memory_call(logs);
  if (costs.devicecount) {
    int unused_count;
    REAL(cuDeviceGetCount, &unused_count);
  }
}

/* A row is X(what to do first, log statements, symbol, parameters, arguments). HAMi matches a lookup by name alone, so
 * it also wraps the later forms that CUDA 13's runtime asks for. */
#define MODELLED_CALLS(X)                                                                                           \
  X(before_launch, 1, cuLaunchKernel,                                                                               \
    (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params, void **extra),                         \
    (function, gx, gy, gz, bx, by, bz, shared, stream, params, extra))                                              \
  X(before_launch, 1, cuLaunchKernelEx,                                                                             \
    (const CUlaunchConfig *config, CUfunction function, void **params, void **extra),                               \
    (config, function, params, extra))                                                                              \
  X(before_allocation, 6, cuMemAlloc_v2, (CUdeviceptr * pointer, size_t bytes), (pointer, bytes))                   \
  X(before_memory_call, 3, cuMemFree_v2, (CUdeviceptr pointer), (pointer))                                          \
  X(before_memory_call, 2, cuMemcpyHtoD_v2, (CUdeviceptr to, const void *from, size_t bytes), (to, from, bytes))    \
  X(before_memory_call, 2, cuMemcpyDtoH_v2, (void *to, CUdeviceptr from, size_t bytes), (to, from, bytes))          \
  X(before_memory_call, 2, cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),        \
    (to, from, bytes, stream))                                                                                      \
  X(before_memory_call, 2, cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t bytes, CUstream stream), \
    (to, from, bytes, stream))                                                                                      \
  X(before_memory_call, 2, cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t bytes, CUstream stream),       \
    (to, from, bytes, stream))                                                                                      \
  X(before_memory_call, 2, cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream), \
    (to, from, bytes, stream))                                                                                      \
  X(before_memory_call, 1, cuMemsetD8Async, (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream),   \
    (to, value, bytes, stream))                                                                                     \
  X(before_call, 2, cuGraphLaunch, (CUgraphExec exec, CUstream stream), (exec, stream))                             \
  X(before_call, 2, cuEventCreate, (CUevent * event, unsigned flags), (event, flags))                               \
  X(before_call, 2, cuEventDestroy_v2, (CUevent event), (event))                                                    \
  X(before_call, 2, cuCtxSynchronize, (void), ())                                                                   \
  X(before_call, 2, cuCtxSynchronize_v2, (CUcontext context), (context))                                            \
  X(before_call, 2, cuStreamSynchronize, (CUstream stream), (stream))                                               \
  X(before_call, 1, cuCtxGetCurrent, (CUcontext * context), (context))                                              \
  X(before_call, 1, cuCtxSetCurrent, (CUcontext context), (context))                                                \
  X(before_call, 1, cuCtxGetDevice, (CUdevice * device), (device))                                                  \
  X(before_call, 1, cuCtxGetDevice_v2, (CUdevice * device, CUcontext context), (device, context))                   \
  X(before_call, 2, cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active),                    \
    (device, flags, active))

#define WITHOUT_PARENTHESES(...) __VA_ARGS__
#define DEFINE_WRAPPER(before, logs, symbol, parameters, arguments) \
  CUresult symbol parameters {                                      \
    before(logs);                                                   \
    return REAL(symbol, WITHOUT_PARENTHESES arguments);             \
  }

MODELLED_CALLS(DEFINE_WRAPPER)

#define HOOK_ROW(before, logs, symbol, parameters, arguments) CUDA_HOOK(symbol, NULL),

const struct hook hooks[] = {MODELLED_CALLS(HOOK_ROW) END_OF_HOOKS};
