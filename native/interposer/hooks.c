/* Every function that the library wraps, and when. Without a limit of its kind, a lookup gets the
 * driver's own pointer and the library costs that call nothing. */
#include "gpu.h"

static bool memory(void) { return settings()->limits_memory || settings()->malformed; }

const struct hook hooks[] = {
    CUDA_HOOK(cuInit, NULL),
    CUDA_HOOK(cuMemAlloc_v2, memory),
    CUDA_HOOK(cuMemFree_v2, memory),
    CUDA_HOOK(cuMemGetInfo_v2, memory),
    END_OF_HOOKS,
};
