/* What a preloaded library needs in order to wrap CUDA and NVML functions, however a program finds
 * them: by linking, dlsym or cuGetProcAddress. The library exports its wrappers under the driver's
 * names and lists them in `hooks`. It links neither CUDA nor NVML, and never loads the driver. */
#ifndef GORUN_HOOK_H
#define GORUN_HOOK_H

#include <stdatomic.h>
#include <stdbool.h>

#include "../cuda/cuda_functions.h"
#include "../cuda/nvml_functions.h"

CUDA_ALL_FUNCTIONS(CUDA_EXPORT, CUDA_EXPORT_TWINS)
NVML_FUNCTIONS(NVML_EXPORT)

struct hook {
  const char *symbol;
  void *wrapper;
  size_t offset; /* of the real function, in struct cuda_driver or struct nvml_library */
  /* If this returns false, lookups get the driver's own pointer. Null means always. */
  bool (*wanted)(void);
};

#define CUDA_HOOK(symbol, wanted) {#symbol, symbol, offsetof(struct cuda_driver, symbol), wanted}
#define CUDA_HOOK_TWINS(symbol, wanted) CUDA_HOOK(symbol, wanted), CUDA_HOOK(symbol##_ptsz, wanted)
#define NVML_HOOK(symbol, wanted) {#symbol, symbol, offsetof(struct nvml_library, symbol), wanted}
#define END_OF_HOOKS {NULL, NULL, 0, NULL}

extern const struct hook hooks[];

#pragma GCC visibility push(hidden)
extern _Atomic(const struct cuda_driver *) found_driver;
const struct cuda_driver *find_driver(void);
/* NVML's own functions, as real_driver gives the driver's. */
const struct nvml_library *real_nvml(void);
#pragma GCC visibility pop

/* The driver's own functions. A pointer is null if the driver lacks it or is not loaded yet. */
static inline const struct cuda_driver *real_driver(void) {
  const struct cuda_driver *driver = atomic_load_explicit(&found_driver, memory_order_acquire);
  return __builtin_expect(driver != NULL, 1) ? driver : find_driver();
}

#define REAL(symbol, ...)                                              \
  ({                                                                   \
    __typeof__(&symbol) real_function = real_driver()->symbol;         \
    real_function ? real_function(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND; \
  })

#define REAL_NVML(symbol, ...)                                                  \
  ({                                                                            \
    __typeof__(&symbol) real_function = real_nvml()->symbol;                    \
    real_function ? real_function(__VA_ARGS__) : NVML_ERROR_FUNCTION_NOT_FOUND; \
  })

#endif
