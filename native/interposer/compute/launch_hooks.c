/* Every way to launch a kernel or a graph, and the stream operation that waits as a collective does. */
#include "admission.h"

#define BLOCKS(x, y, z) ((uint64_t)(x) * (y) * (z))
#define GRID_BLOCKS(launch) BLOCKS((launch)->gridDimX, (launch)->gridDimY, (launch)->gridDimZ)

// clang-format off
DEFINE_SCHEDULED_TWINS(cuLaunchKernel, stream, true, work_of_kernel(function, BLOCKS(gx, gy, gz)),
                       (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params, void **extra),
                       function, gx, gy, gz, bx, by, bz, shared, stream, params, extra)

DEFINE_SCHEDULED_TWINS(cuLaunchKernelEx, config->hStream, config != NULL, work_of_kernel(function, GRID_BLOCKS(config)),
                       (const CUlaunchConfig *config, CUfunction function, void **params, void **extra),
                       config, function, params, extra)

DEFINE_SCHEDULED_TWINS(cuLaunchCooperativeKernel, stream, true, work_of_kernel(function, BLOCKS(gx, gy, gz)),
                       (CUfunction function, CUDA_LAUNCH_SHAPE, CUstream stream, void **params),
                       function, gx, gy, gz, bx, by, bz, shared, stream, params)

DEFINE_SCHEDULED_TWINS(cuGraphLaunch, stream, true, work_of_graph(exec),
                       (CUgraphExec exec, CUstream stream),
                       exec, stream)

DEFINE_SCHEDULED(cuLaunch, CU_STREAM_LEGACY, NO_STREAM, true, work_of_kernel(function, 1),
                 (CUfunction function),
                 function)

DEFINE_SCHEDULED(cuLaunchGrid, CU_STREAM_LEGACY, NO_STREAM, true, work_of_kernel(function, BLOCKS(width, height, 1)),
                 (CUfunction function, int width, int height),
                 function, width, height)

DEFINE_SCHEDULED(cuLaunchGridAsync, CU_STREAM_LEGACY, stream, true, work_of_kernel(function, BLOCKS(width, height, 1)),
                 (CUfunction function, int width, int height, CUstream stream),
                 function, width, height, stream)

DEFINE_SCHEDULED_TWINS(cuStreamWaitValue32_v2, stream, true, work_of_wait(),
                       (CUstream stream, CUdeviceptr cell, cuuint32_t value, unsigned flags),
                       stream, cell, value, flags)
// clang-format on

static CUresult launch_on_devices(CUDA_LAUNCH_PARAMS *launches, unsigned count, unsigned flags) {
  struct tracked_stream *streams[MAX_GPUS];
  unsigned tracked = tenant_is_scheduled && launches && count <= MAX_GPUS ? count : 0;

  for (unsigned i = 0; i < tracked; i++) {
    const CUDA_LAUNCH_PARAMS *launch = &launches[i];
    struct work work = work_of_kernel(launch->function, GRID_BLOCKS(launch));

    struct admission admission = admission_begin(launch->hStream ? launch->hStream : CU_STREAM_LEGACY, work);
    RETURN_IF_ERROR(admission.error);
    streams[i] = admission.stream;
  }

  CUresult result = REAL(cuLaunchCooperativeKernelMultiDevice, launches, count, flags);

  for (unsigned i = 0; i < tracked; i++) {
    admission_end(streams[i], launches[i].hStream);
  }
  return result;
}

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS *launches, unsigned count, unsigned flags) {
  return WHILE_RESIDENT(launch_on_devices(launches, count, flags));
}
