/* Contexts, and which one is current on each thread. context_lifetime.c creates and destroys them. */
#ifndef GORUN_CPUDRIVER_CONTEXT_H
#define GORUN_CPUDRIVER_CONTEXT_H

#include <stdatomic.h>
#include <stdbool.h>

#include "api.h"

/* A context is never freed, so a stale handle finds `active` false instead of freed memory. */
struct CUctx_st {
  CUdevice device;
  atomic_bool active;

  /* The driver lock guards the rest. */
  int retain_count;       /* of a primary context */
  CUstream legacy_stream; /* the null stream, made at its first use */
  CUstream streams;       /* every stream that the context has had, newest first */
  CUcontext next;         /* in the list of created contexts */
};

/* The calling thread's context, which may be null or inactive. The TLS model avoids a call at each access. */
extern __thread __attribute__((tls_model("initial-exec"))) CUcontext context_of_thread;

/* Makes a context current, above the one that was. */
void context_push(CUcontext context);

/* Makes current the context below the current one, or none. */
void context_pop(void);

/* Gives the calling thread's context. Fails if it has none, or if that one was destroyed. */
static inline CUresult context_current(CUcontext *context) {
  *context = context_of_thread;
  if (!*context || !(*context)->active) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  return CUDA_SUCCESS;
}

/* Replaces a null context by the calling thread's. Fails if the result is not active. */
static inline CUresult context_resolve(CUcontext *context) {
  if (!*context) {
    return context_current(context);
  }
  return (*context)->active ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

#endif
