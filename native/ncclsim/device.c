#include "device.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "../cuda/kernel.h"
#include "link.h"

enum {
  THREADS_PER_BLOCK = 512,
  MAX_BLOCKS = 1024,
  /* As with NCCL's own blocks, this leaves no room on the multiprocessor for a block of a large matrix product. */
  SHARED_BYTES = 48 << 10,
};

__asm__(".pushsection .rodata\n"
        "ncclsim_ptx: .incbin \"ncclsim/kernel.ptx\"\n"
        ".byte 0\n"
        ".popsection");

extern const char ncclsim_ptx[] __attribute__((visibility("hidden")));
extern const struct host_module ncclsim_module;

struct cuda_driver driver;

static CUcontext context;
static CUfunction kernel;
static long *overrun_ns;
static bool is_cpu_driver;

enum nccl_result device_check(const char *call, CUresult result) {
  if (result == CUDA_SUCCESS) {
    return NCCL_SUCCESS;
  }

  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    link_tell("out-of-memory");
    return NCCL_CUDA_ERROR;
  }

  const char *name = "an unknown error";
  driver.cuGetErrorName(result, &name);
  link_refuse("%s failed in the stand-in NCCL, with %s", call, name);
  return NCCL_CUDA_ERROR;
}

#define LOOK_UP(symbol, name, version, parameters) driver.symbol = dlsym(library, #symbol);

static enum nccl_result load_driver(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) {
    return link_refuse("the stand-in NCCL found no CUDA driver: %s", dlerror());
  }

  CUDA_FUNCTIONS(LOOK_UP, LOOK_UP)
  is_cpu_driver = getenv("GORUN_PREDICT_ON_CPU") != NULL;
  TRY(device_check("cuInit", driver.cuInit(0)));

  driver.cuCtxGetCurrent(&context);
  if (context) {
    return NCCL_SUCCESS;
  }
  return device_check("cuDevicePrimaryCtxRetain", driver.cuDevicePrimaryCtxRetain(&context, 0));
}

enum nccl_result device_open(void) {
  if (!context) {
    TRY(load_driver());
  }

  CUcontext current = NULL;
  driver.cuCtxGetCurrent(&current);
  if (current) {
    return NCCL_SUCCESS;
  }
  return device_check("cuCtxSetCurrent", driver.cuCtxSetCurrent(context));
}

bool device_is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver.cuStreamIsCapturing(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static enum nccl_result load_kernel(void) {
  const void *image = is_cpu_driver ? (const void *)&ncclsim_module : ncclsim_ptx;

  CUmodule module;
  TRY(device_check("cuModuleLoadData", driver.cuModuleLoadData(&module, image)));
  TRY(device_check("cuMemHostAlloc", driver.cuMemHostAlloc((void **)&overrun_ns, sizeof *overrun_ns, 0)));
  *overrun_ns = 0;

  return device_check("cuModuleGetFunction", driver.cuModuleGetFunction(&kernel, module, "ncclDevKernel_Predicted"));
}

enum nccl_result device_launch(struct transfer transfer, int channels, CUstream stream) {
  if (!kernel) {
    TRY(load_kernel());
  }

  long blocks = channels;
  unsigned threads = THREADS_PER_BLOCK;
  unsigned shared_bytes = SHARED_BYTES;

  if (transfer.duration_ns == 0) {
    long useful = 1 + transfer.bytes / (THREADS_PER_BLOCK * WORD_BYTES);
    blocks = useful < MAX_BLOCKS ? useful : MAX_BLOCKS;
    shared_bytes = 0;
  }

  /* Its threads run one after another, so each would wait out the whole duration. */
  if (is_cpu_driver) {
    blocks = threads = 1;
  }

  transfer.threads = blocks * threads;
  transfer.overrun_ns = overrun_ns;

  void *parameters[] = {&transfer};
  CUresult result = driver.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, parameters, NULL);
  return device_check("cuLaunchKernel", result);
}

long device_overrun_ns(void) {
  return overrun_ns ? *overrun_ns : 0;
}
