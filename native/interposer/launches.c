/* Every way to launch work. These are reached only under a compute limit, or by linking to them. */
#include "lanes.h"

enum {
  RECENT_LANES = 8
};

#define RELAXED_LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define RELAXED_STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

static __thread __attribute__((tls_model("initial-exec"))) struct lane *recent[RECENT_LANES];

/* The default streams have the first places to themselves. */
static inline struct lane **place_of(CUstream stream) {
  uintptr_t handle = (uintptr_t)stream;
  return &recent[stream <= CU_STREAM_PER_THREAD ? handle - 1
                                                : 2 + (handle * 0x9e3779b97f4a7c15ULL >> 40) % (RECENT_LANES - 2)];
}

static inline bool is_lane_of(const struct lane *lane, CUstream stream) {
  if (!lane || RELAXED_LOAD(lane->stream) != stream) {
    return false;
  }
  CUcontext context = NULL;
  return stream > CU_STREAM_PER_THREAD ||
         (REAL(cuCtxGetCurrent, &context) == CUDA_SUCCESS && context == RELAXED_LOAD(lane->context));
}

/* A launch that has been let through. */
struct pass {
  struct lane *lane; /* null if it needs no watching */
  CUresult refusal;
};

static __attribute__((noinline)) struct pass admit_slowly(CUstream stream) {
  struct pass pass = {NULL, CUDA_SUCCESS};
  /* A launch under capture runs nothing. */
  if (!settings()->limits_compute || is_capturing(stream)) {
    return pass;
  }
  if (is_lane_of(*place_of(stream), stream)) {
    pass.lane = *place_of(stream);
  } else {
    pass.refusal = find_lane(stream, &pass.lane);
  }
  if ((*place_of(stream) = pass.lane)) {
    throttle(pass.lane, stream);
  }
  return pass;
}

static inline struct pass admit(CUstream stream) {
  struct lane *lane = *place_of(stream);
  int allowance;
  if (!is_lane_of(lane, stream) || !RELAXED_LOAD(lane->open) || (allowance = RELAXED_LOAD(lane->allowance)) <= 0) {
    return admit_slowly(stream);
  }
  RELAXED_STORE(lane->allowance, allowance - 1);
  return (struct pass){lane, CUDA_SUCCESS};
}

static inline void launched(struct lane *lane, CUstream stream) {
  if (!lane) {
    return;
  }
  RELAXED_STORE(lane->launched, true);
  if (RELAXED_LOAD(lane->open)) {
    return;
  }
  /* The call was long enough for the sampler to have left the lane, or a capture is under way. */
  if (captures) {
    mark_lane(lane, stream);
  }
  lane->launched = true; /* this time ordered before the look at the sampler */
  wake_sampler();
}

/* A wrapper whose work goes to `where`, in which null means `null_stream`. */
#define LAUNCH_FORM(symbol, null_stream, where, parameters, ...) \
  CUresult symbol parameters {                                   \
    CUstream target = where ? where : null_stream;               \
    struct pass pass = admit(target);                            \
    TRY(pass.refusal);                                           \
    CUresult result = REAL(symbol, __VA_ARGS__);                 \
    launched(pass.lane, target);                                 \
    return result;                                               \
  }
#define LAUNCH(symbol, ...) \
  LAUNCH_FORM(symbol, CU_STREAM_LEGACY, __VA_ARGS__) LAUNCH_FORM(symbol##_ptsz, CU_STREAM_PER_THREAD, __VA_ARGS__)

LAUNCH(cuLaunchKernel, stream, (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params, void **extra),
       function, gx, gy, gz, bx, by, bz, shared, stream, params, extra)
LAUNCH(cuLaunchCooperativeKernel, stream, (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params),
       function, gx, gy, gz, bx, by, bz, shared, stream, params)
LAUNCH(cuLaunchKernelEx, (config ? config->hStream : NULL),
       (const CUlaunchConfig *config, CUfunction function, void **params, void **extra), config, function, params,
       extra)
LAUNCH(cuGraphLaunch, stream, (CUgraphExec exec, CUstream stream), exec, stream)
LAUNCH_FORM(cuLaunch, CU_STREAM_LEGACY, (CUstream)NULL, (CUfunction function), function)
LAUNCH_FORM(cuLaunchGrid, CU_STREAM_LEGACY, (CUstream)NULL, (CUfunction function, int width, int height), function,
            width, height)
LAUNCH_FORM(cuLaunchGridAsync, CU_STREAM_LEGACY, stream, (CUfunction function, int width, int height, CUstream stream),
            function, width, height, stream)

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS *launches, unsigned count, unsigned flags) {
  struct pass passes[MAX_GPUS];
  unsigned watched = launches && count <= MAX_GPUS ? count : 0;
  for (unsigned i = 0; i < watched; i++) {
    passes[i] = admit(launches[i].hStream ? launches[i].hStream : CU_STREAM_LEGACY);
    TRY(passes[i].refusal);
  }
  CUresult result = REAL(cuLaunchCooperativeKernelMultiDevice, launches, count, flags);
  for (unsigned i = 0; i < watched; i++) {
    launched(passes[i].lane, launches[i].hStream);
  }
  return result;
}
