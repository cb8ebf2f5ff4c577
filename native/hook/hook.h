/* What a preloaded library needs in order to wrap CUDA and NVML functions, however a program finds them: by linking,
 * dlsym or cuGetProcAddress. It links neither CUDA nor NVML, and never loads the driver.
 *
 * The library defines each wrapper under the driver's name, calls the driver through REAL, and lists its wrappers:
 *
 *     CUresult cuMemFree_v2(CUdeviceptr pointer) {
 *       return REAL(cuMemFree_v2, pointer);
 *     }
 *
 *     const struct hook hooks[] = {CUDA_HOOK(cuMemFree_v2, NULL), END_OF_HOOKS};
 */
#ifndef GORUN_HOOK_H
#define GORUN_HOOK_H

#include <stdatomic.h>
#include <stdbool.h>

#include "../cuda/cuda_functions.h"
#include "../cuda/nvml_functions.h"

/* Declares every function as exported, so that defining a wrapper is enough to export it. */
CUDA_ALL_FUNCTIONS(CUDA_EXPORT, CUDA_EXPORT_TWINS)
NVML_FUNCTIONS(NVML_EXPORT)

struct hook {
  const char *symbol;
  void *wrapper;
  size_t offset;        /* of the real function, in struct cuda_driver or struct nvml_library */
  bool (*wanted)(void); /* if it returns false, lookups get the driver's own pointer; null means always wanted */
};

/* Rows of `hooks`. CUDA_HOOK_TWINS also lists symbol_ptsz, the form for the per-thread default stream. */
#define CUDA_HOOK(symbol, wanted) {#symbol, symbol, offsetof(struct cuda_driver, symbol), wanted}
#define CUDA_HOOK_TWINS(symbol, wanted) CUDA_HOOK(symbol, wanted), CUDA_HOOK(symbol##_ptsz, wanted)
#define NVML_HOOK(symbol, wanted) {#symbol, symbol, offsetof(struct nvml_library, symbol), wanted}
#define END_OF_HOOKS {NULL, NULL, 0, NULL}

/* The library defines this table. */
extern const struct hook hooks[];

#pragma GCC visibility push(hidden)

/* These two serve real_driver. */
extern _Atomic(const struct cuda_driver *) found_driver;
const struct cuda_driver *find_driver(void);

/* Returns NVML's own functions. A pointer is null if NVML lacks the function or is not loaded yet. */
const struct nvml_library *real_nvml(void);

#pragma GCC visibility pop

/* Returns the driver's own functions. A pointer is null if the driver lacks the function or is not loaded yet. */
static inline const struct cuda_driver *real_driver(void) {
  const struct cuda_driver *driver = atomic_load_explicit(&found_driver, memory_order_acquire);
  return __builtin_expect(driver != NULL, 1) ? driver : find_driver();
}

/* Calls the driver's own function. Gives CUDA_ERROR_NOT_FOUND if there is none. */
#define REAL(symbol, ...)                                              \
  ({                                                                   \
    __typeof__(&symbol) real_function = real_driver()->symbol;         \
    real_function ? real_function(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND; \
  })

/* Calls NVML's own function. Gives NVML_ERROR_FUNCTION_NOT_FOUND if there is none. */
#define REAL_NVML(symbol, ...)                                                  \
  ({                                                                            \
    __typeof__(&symbol) real_function = real_nvml()->symbol;                    \
    real_function ? real_function(__VA_ARGS__) : NVML_ERROR_FUNCTION_NOT_FOUND; \
  })

#endif
