/* Contexts take memory, and their end frees all that they own and ends their streams. */
#include "driver_calls.h"
#include "fork.h"
#include "holdings.h"
#include "lanes.h"

/* Contexts come and go rarely, so one at a time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void renew_lock(void) {
  pthread_mutex_init(&lock, NULL);
}
AFTER_FORK(renew_lock)

/* A context reserves stack for every thread that the GPU can hold, and about as much again. */
static uint64_t estimate_context(CUdevice device) {
  int multiprocessors = 0, threads = 0;
  REAL(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  REAL(cuDeviceGetAttribute, &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device);
  return 2048 * (uint64_t)multiprocessors * (uint64_t)threads;
}

static CUresult keep_context(CUresult result, const struct gpu *gpu, const CUcontext *made, uint64_t estimate) {
  CUcontext context = result == CUDA_SUCCESS ? *made : NULL;
  TRY(hold(result, CONTEXTS, (uintptr_t)context, gpu, CHARGE_CONTEXT, estimate, context));
  CUcontext previous = switch_context(context);
  account_open(gpu);
  switch_context(previous);
  account_refresh(gpu, false);
  return CUDA_SUCCESS;
}

static bool admit_context(const struct gpu *gpu, uint64_t estimate) {
  if (account_admit(gpu, CHARGE_CONTEXT, estimate)) {
    return true;
  }
  say(LOG_WARNING, "a context on device %d takes about %llu MiB, which the job's cap of %llu MiB has no room for",
      gpu->device, (unsigned long long)estimate >> 20, (unsigned long long)gpu->limits.memory >> 20);
  return false;
}

/* The body of a wrapper whose call makes *context on the device, unless it exists already. */
#define CREATE(exists, call)                                                                    \
  struct gpu *gpu;                                                                              \
  TRY(gpu_of(device, &gpu));                                                                    \
  if (!is_capped(gpu))                                                                          \
    return call;                                                                                \
  uint64_t estimate = estimate_context(device);                                                 \
  pthread_mutex_lock(&lock);                                                                    \
  CUresult result = exists                         ? call                                       \
                    : admit_context(gpu, estimate) ? keep_context(call, gpu, context, estimate) \
                                                   : CUDA_ERROR_OUT_OF_MEMORY;                  \
  pthread_mutex_unlock(&lock);                                                                  \
  return result

static bool primary_is_active(CUdevice device) {
  unsigned flags;
  int active = 0;
  return REAL(cuDevicePrimaryCtxGetState, device, &flags, &active) == CUDA_SUCCESS && active;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  CREATE(primary_is_active(device), REAL(cuDevicePrimaryCtxRetain, context, device));
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
  CREATE(false, REAL(cuCtxCreate_v2, context, flags, device));
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *params, int count, unsigned flags, CUdevice device) {
  CREATE(false, REAL(cuCtxCreate_v3, context, params, count, flags, device));
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *params, unsigned flags, CUdevice device) {
  CREATE(false, REAL(cuCtxCreate_v4, context, params, flags, device));
}

CUresult current_capped(struct gpu **gpu, CUcontext *context) {
  TRY(current_gpu(gpu));
  if (!is_capped(*gpu) || REAL(cuCtxGetCurrent, context) != CUDA_SUCCESS) {
    *gpu = NULL;
  }
  if (!*gpu || account_is_open(*gpu)) {
    return CUDA_SUCCESS;
  }
  /* The context came to be without passing through us, so it is too late to refuse it. */
  pthread_mutex_lock(&lock);
  if (!account_is_open(*gpu)) {
    uint64_t estimate = estimate_context((*gpu)->device);
    account_begin(*gpu);
    account_adjust(*gpu, CHARGE_CONTEXT, (int64_t)estimate);
    keep_context(CUDA_SUCCESS, *gpu, context, estimate);
  }
  pthread_mutex_unlock(&lock);
  return CUDA_SUCCESS;
}

/* Ends a context, or perhaps the device's primary one, while no other thread of ours can look at it. */
static CUresult end_context(CUcontext context, CUdevice device, CUresult (*end_primary)(CUdevice)) {
  struct gpu *gpu;
  TRY(gpu_of(device, &gpu));
  pthread_mutex_lock(&lock);
  if (end_primary && primary_is_active(device) && REAL(cuDevicePrimaryCtxRetain, &context, device) == CUDA_SUCCESS) {
    REAL(cuDevicePrimaryCtxRelease_v2, device); /* only its handle was wanted */
  }
  if (gpu) {
    account_begin(gpu);
  }
  pthread_mutex_lock(&lanes_lock);
  CUresult result = end_primary ? end_primary(device) : REAL(cuCtxDestroy_v2, context);
  bool ended = result == CUDA_SUCCESS && context && !(end_primary && primary_is_active(device));
  if (ended) {
    forget_lanes_of(context);
  }
  pthread_mutex_unlock(&lanes_lock);
  if (ended) {
    release_context(context);
  }
  if (gpu) {
    account_end(gpu);
  }
  if (ended && is_capped(gpu)) {
    account_refresh(gpu, false);
  }
  pthread_mutex_unlock(&lock);
  return result;
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  return end_context(context, device_of(context), NULL);
}

#define END_PRIMARY(symbol)                                                                                 \
  CUresult symbol(CUdevice device) {                                                                        \
    return real_driver()->symbol ? end_context(NULL, device, real_driver()->symbol) : CUDA_ERROR_NOT_FOUND; \
  }
END_PRIMARY(cuDevicePrimaryCtxRelease)
END_PRIMARY(cuDevicePrimaryCtxRelease_v2)
END_PRIMARY(cuDevicePrimaryCtxReset)
END_PRIMARY(cuDevicePrimaryCtxReset_v2)
