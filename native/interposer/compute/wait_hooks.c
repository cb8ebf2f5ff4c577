/* The calls by which a program waits for the GPU. They are only counted and timed. */
#include "../core/clock.h"
#include "tenant.h"
#include "waits.h"

/* Defines the wrapper `symbol`, from its parameter list and the same names. */
#define DEFINE_WAIT(symbol, parameters, ...)     \
  CUresult symbol parameters {                   \
    if (!tenant_is_scheduled) {                  \
      return REAL(symbol, __VA_ARGS__);          \
    }                                            \
                                                 \
    int64_t began = now_ns();                    \
    CUresult result = REAL(symbol, __VA_ARGS__); \
    waits_total_ns += now_ns() - began;          \
    waits_end_step();                            \
    return result;                               \
  }

DEFINE_WAIT(cuCtxSynchronize, (void))
DEFINE_WAIT(cuCtxSynchronize_v2, (CUcontext context), context)
DEFINE_WAIT(cuStreamSynchronize, (CUstream stream), stream)
DEFINE_WAIT(cuStreamSynchronize_ptsz, (CUstream stream), stream)
DEFINE_WAIT(cuEventSynchronize, (CUevent event), event)
