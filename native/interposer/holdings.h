/* The charged things that a context owns, by the address or handle through which they are freed. */
#ifndef GORUN_HOLDINGS_H
#define GORUN_HOLDINGS_H

#include "../handlemap/handlemap.h"
#include "account.h"

enum handle_space {
  POINTERS,
  ARRAYS,
  CONTEXTS,
  HANDLE_SPACES
};

/* Ends the change that account_admit began: keeps the charge under key if the driver succeeded, else refunds it. */
CUresult hold(CUresult result, enum handle_space space, uint64_t key, const struct gpu *gpu, enum charge_kind kind,
              uint64_t bytes, CUcontext owner);

/* Frees through the driver, and refunds. The record goes first, since the driver may hand the same
 * address to another thread at once. What we do not know still reaches the driver. */
#define RELEASE(space, key, call)                                 \
  ({                                                              \
    struct handle_entry taken;                                    \
    const struct gpu *holder = begin_release(space, key, &taken); \
    end_release(call, space, holder, &taken);                     \
  })
const struct gpu *begin_release(enum handle_space space, uint64_t key, struct handle_entry *taken);
CUresult end_release(CUresult result, enum handle_space space, const struct gpu *gpu, const struct handle_entry *taken);

/* Refunds a context that has been destroyed, with all that it owned. */
void release_context(CUcontext context);

/* The GPU of the current context, if it has a cap; else null. In contexts.c. */
CUresult current_capped(struct gpu **gpu, CUcontext *context);

#endif
