/* Every way to launch a kernel or a graph. These wrappers run only under a compute limit, or if a program links to
 * them. */
#include "admission.h"

/* Defines the wrapper `symbol`. Its work goes to stream_argument, or to default_stream if that is null. The remaining
 * arguments are the wrapper's parameter list, and the same names to pass to the driver. */
#define DEFINE_LAUNCH(symbol, default_stream, stream_argument, parameters, ...) \
  CUresult symbol parameters {                                                  \
    CUstream handle = stream_argument ? stream_argument : default_stream;       \
    struct admission admission = admission_begin(handle);                       \
    RETURN_IF_ERROR(admission.error);                                           \
                                                                                \
    CUresult result = REAL(symbol, __VA_ARGS__);                                \
    admission_end(admission.stream, handle);                                    \
    return result;                                                              \
  }

/* Defines a wrapper and its _ptsz twin, whose default stream is the thread's own. */
#define DEFINE_LAUNCH_TWINS(symbol, ...)               \
  DEFINE_LAUNCH(symbol, CU_STREAM_LEGACY, __VA_ARGS__) \
  DEFINE_LAUNCH(symbol##_ptsz, CU_STREAM_PER_THREAD, __VA_ARGS__)

#define NO_STREAM ((CUstream)NULL)

// clang-format off
DEFINE_LAUNCH_TWINS(cuLaunchKernel, stream,
                    (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params, void **extra),
                    function, gx, gy, gz, bx, by, bz, shared, stream, params, extra)

DEFINE_LAUNCH_TWINS(cuLaunchKernelEx, (config ? config->hStream : NO_STREAM),
                    (const CUlaunchConfig *config, CUfunction function, void **params, void **extra),
                    config, function, params, extra)

DEFINE_LAUNCH_TWINS(cuLaunchCooperativeKernel, stream,
                    (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params),
                    function, gx, gy, gz, bx, by, bz, shared, stream, params)

DEFINE_LAUNCH_TWINS(cuGraphLaunch, stream,
                    (CUgraphExec exec, CUstream stream),
                    exec, stream)

DEFINE_LAUNCH(cuLaunch, CU_STREAM_LEGACY, NO_STREAM,
              (CUfunction function),
              function)

DEFINE_LAUNCH(cuLaunchGrid, CU_STREAM_LEGACY, NO_STREAM,
              (CUfunction function, int width, int height),
              function, width, height)

DEFINE_LAUNCH(cuLaunchGridAsync, CU_STREAM_LEGACY, stream,
              (CUfunction function, int width, int height, CUstream stream),
              function, width, height, stream)
// clang-format on

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS *launches, unsigned count, unsigned flags) {
  struct tracked_stream *streams[MAX_GPUS];
  unsigned tracked = launches && count <= MAX_GPUS ? count : 0;

  for (unsigned i = 0; i < tracked; i++) {
    struct admission admission = admission_begin(launches[i].hStream ? launches[i].hStream : CU_STREAM_LEGACY);
    RETURN_IF_ERROR(admission.error);
    streams[i] = admission.stream;
  }

  CUresult result = REAL(cuLaunchCooperativeKernelMultiDevice, launches, count, flags);

  for (unsigned i = 0; i < tracked; i++) {
    admission_end(streams[i], launches[i].hStream);
  }
  return result;
}
