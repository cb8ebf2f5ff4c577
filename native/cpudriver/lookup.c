/* What the driver says of itself: its version, its functions and its errors. */
#include <string.h>

#include "driver.h"

enum {
  DRIVER_VERSION = 13000
};

CUresult cuDriverGetVersion(int *version) {
  *version = DRIVER_VERSION;
  return CUDA_SUCCESS;
}

/* The library is linked with -Bsymbolic, so these are its own functions even under an interposer. */
#define ROW(symbol, name, version, parameters) {#name, version, symbol, symbol},
#define TWIN_ROW(symbol, name, version, parameters) {#name, version, symbol, symbol##_ptsz},

static const struct {
  const char *name;
  int since;
  void *plain, *per_thread;
} functions[] = {CUDA_FUNCTIONS(ROW, TWIN_ROW) CUDA_LATER_FUNCTIONS(ROW)};

CUresult cuGetProcAddress_v2(const char *name, void **fn, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status) {
  if (!name || !fn || version > DRIVER_VERSION || flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  *fn = NULL;
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    if (strcmp(functions[i].name, name)) {
      continue;
    }
    if (functions[i].since <= version) {
      *fn = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? functions[i].per_thread : functions[i].plain;
    }
    found = *fn ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  }
  if (status) {
    *status = found;
  }
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **fn, int version, cuuint64_t flags) {
  TRY(cuGetProcAddress_v2(name, fn, version, flags, NULL));
  return *fn ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code) \
  case code:       \
    *name = #code; \
    return CUDA_SUCCESS;
  switch (error) {
    NAME(CUDA_SUCCESS)
    NAME(CUDA_ERROR_INVALID_VALUE)
    NAME(CUDA_ERROR_OUT_OF_MEMORY)
    NAME(CUDA_ERROR_NOT_INITIALIZED)
    NAME(CUDA_ERROR_STUB_LIBRARY)
    NAME(CUDA_ERROR_NO_DEVICE)
    NAME(CUDA_ERROR_INVALID_DEVICE)
    NAME(CUDA_ERROR_INVALID_IMAGE)
    NAME(CUDA_ERROR_INVALID_CONTEXT)
    NAME(CUDA_ERROR_OPERATING_SYSTEM)
    NAME(CUDA_ERROR_INVALID_HANDLE)
    NAME(CUDA_ERROR_ILLEGAL_STATE)
    NAME(CUDA_ERROR_NOT_FOUND)
    NAME(CUDA_ERROR_NOT_READY)
    NAME(CUDA_ERROR_NOT_SUPPORTED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
  }
  *name = NULL;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  return cuGetErrorName(error, text);
}
