/* What the driver says about itself: its version, its functions and the names of its errors. */
#include <stdbool.h>
#include <string.h>

#include "api.h"

enum {
  DRIVER_VERSION = 13000 /* CUDA 13.0 */
};

struct exported_function {
  const char *name; /* as cuGetProcAddress is asked for it */
  int since_version;
  void *plain;
  void *per_thread; /* the _ptsz or _ptds form, where there is one */
};

/* The library is linked with -Bsymbolic, so these are its own functions even under an interposer. */
#define ROW(symbol, name, version, parameters) {#name, version, symbol, symbol},
#define TWIN_ROW(symbol, name, version, parameters) {#name, version, symbol, symbol##_ptsz},
#define BLOCKING_ROW(symbol, name, version, parameters) {#name, version, symbol, symbol##_ptds},

// clang-format off
static const struct exported_function functions[] = {
    CUDA_FUNCTIONS(ROW, TWIN_ROW)
    CUDA_LATER_FUNCTIONS(ROW)
    CUDA_GREEN_CONTEXT_FUNCTIONS(ROW, TWIN_ROW)
    CUDA_BLOCKING_COPIES(BLOCKING_ROW, ) /* again, now with their twins: the last row that matches wins */
};
// clang-format on

CUresult cuDriverGetVersion(int *version) {
  *version = DRIVER_VERSION;
  return CUDA_SUCCESS;
}

/* Gives the latest form of the function that a CUDA version has, or null. A name's rows go from oldest to newest. */
static CUdriverProcAddressQueryResult find_function(const char *name, int version, bool per_thread, void **fn) {
  bool name_exists = false;
  *fn = NULL;

  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    const struct exported_function *function = &functions[i];
    if (strcmp(function->name, name) != 0) {
      continue;
    }

    name_exists = true;
    if (function->since_version <= version) {
      *fn = per_thread ? function->per_thread : function->plain;
    }
  }

  if (!name_exists) {
    return CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return *fn ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
}

CUresult cuGetProcAddress_v2(const char *name, void **fn, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status) {
  bool known_flags = flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  if (!name || !fn || version > DRIVER_VERSION || !known_flags) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  CUdriverProcAddressQueryResult found = find_function(name, version, per_thread, fn);
  if (status) {
    *status = found;
  }
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **fn, int version, cuuint64_t flags) {
  TRY(cuGetProcAddress_v2(name, fn, version, flags, NULL));
  return *fn ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

#define NAME_CASE(code) \
  case code:            \
    *name = #code;      \
    return CUDA_SUCCESS;

CUresult cuGetErrorName(CUresult error, const char **name) {
  switch (error) {
    NAME_CASE(CUDA_SUCCESS)
    NAME_CASE(CUDA_ERROR_INVALID_VALUE)
    NAME_CASE(CUDA_ERROR_OUT_OF_MEMORY)
    NAME_CASE(CUDA_ERROR_NOT_INITIALIZED)
    NAME_CASE(CUDA_ERROR_DEINITIALIZED)
    NAME_CASE(CUDA_ERROR_STUB_LIBRARY)
    NAME_CASE(CUDA_ERROR_NO_DEVICE)
    NAME_CASE(CUDA_ERROR_INVALID_DEVICE)
    NAME_CASE(CUDA_ERROR_INVALID_IMAGE)
    NAME_CASE(CUDA_ERROR_INVALID_CONTEXT)
    NAME_CASE(CUDA_ERROR_OPERATING_SYSTEM)
    NAME_CASE(CUDA_ERROR_INVALID_HANDLE)
    NAME_CASE(CUDA_ERROR_ILLEGAL_STATE)
    NAME_CASE(CUDA_ERROR_NOT_FOUND)
    NAME_CASE(CUDA_ERROR_NOT_READY)
    NAME_CASE(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
    NAME_CASE(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)
    NAME_CASE(CUDA_ERROR_NOT_SUPPORTED)
    NAME_CASE(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    NAME_CASE(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
  }

  *name = NULL;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  return cuGetErrorName(error, text);
}
