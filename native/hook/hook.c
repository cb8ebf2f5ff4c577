/* Nothing here takes a lock: dlsym is called before constructors, from inside cuInit, and by
 * threads that hold the loader's lock. Threads that race do the same work, and one result is kept. */
#include "hook.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* A sanitizer's runtime calls dlsym before it can run instrumented code or its own strcmp. */
#define RUNS_EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

typedef void *dlsym_function(void *, const char *);

RUNS_EARLY static dlsym_function *real_dlsym(void) {
  static dlsym_function *found;
  dlsym_function *function = __atomic_load_n(&found, __ATOMIC_RELAXED);
  if (function) {
    return function;
  }
#if defined(__x86_64__)
  function = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
#else
  function = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
#endif
  __atomic_store_n(&found, function, __ATOMIC_RELAXED);
  return function;
}

/* Fills a table from a library that is already loaded, and keeps the library loaded for good. */
static void *resolve(const char *soname, const char *const *symbols, size_t count) {
  void *library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
  void **table = library ? calloc(count, sizeof *table) : NULL;
  for (size_t i = 0; table && i < count; i++) {
    table[i] = real_dlsym()(library, symbols[i]);
  }
  dlerror(); /* the program must not find our failed lookups there */
  return table;
}

#define SYMBOL(symbol, ...) #symbol,
#define TWIN_SYMBOLS(symbol, ...) #symbol, #symbol "_ptsz",

static const struct cuda_driver no_driver;
_Atomic(const struct cuda_driver *) found_driver;

const struct cuda_driver *find_driver(void) {
  static const char *const symbols[] = {CUDA_ALL_FUNCTIONS(SYMBOL, TWIN_SYMBOLS)};
  struct cuda_driver *table = resolve("libcuda.so.1", symbols, sizeof symbols / sizeof *symbols);
  const struct cuda_driver *winner = NULL;
  if (!table) {
    return &no_driver;
  }
  if (atomic_compare_exchange_strong(&found_driver, &winner, table)) {
    return table;
  }
  free(table);
  return winner;
}

const struct nvml_library *real_nvml(void) {
  static const char *const symbols[] = {NVML_FUNCTIONS(SYMBOL)};
  static const struct nvml_library no_nvml;
  static _Atomic(const struct nvml_library *) found;
  const struct nvml_library *winner = found;
  if (winner) {
    return winner;
  }
  struct nvml_library *table = resolve("libnvidia-ml.so.1", symbols, sizeof symbols / sizeof *symbols);
  if (!table) {
    return &no_nvml;
  }
  if (atomic_compare_exchange_strong(&found, &winner, table)) {
    return table;
  }
  free(table);
  return winner;
}

static const struct hook lookup_hooks[] = {CUDA_HOOK(cuGetProcAddress, NULL), CUDA_HOOK(cuGetProcAddress_v2, NULL),
                                           END_OF_HOOKS};

static const struct hook *next_hook(const struct hook *hook) {
  if (!hook) {
    return lookup_hooks;
  }
  if (++hook == &lookup_hooks[2]) {
    hook = hooks;
  }
  return hook->symbol ? hook : NULL;
}

static bool is_cuda(const struct hook *hook) {
  return hook->symbol[0] == 'c';
}

static void *original(const struct hook *hook) {
  const void *table = is_cuda(hook) ? (const void *)real_driver() : real_nvml();
  return *(void *const *)((const char *)table + hook->offset);
}

static void *choose(const struct hook *hook) {
  return !hook->wanted || hook->wanted() ? hook->wrapper : original(hook);
}

/* Swapping by address lets the driver choose the ABI and the stream variant. */
static void swap(CUresult result, void **function) {
  if (result != CUDA_SUCCESS || !function || !*function) {
    return;
  }
  for (const struct hook *hook = NULL; (hook = next_hook(hook));) {
    if (!is_cuda(hook) || original(hook) != *function) {
      continue;
    }
    *function = choose(hook);
    return;
  }
}

CUresult cuGetProcAddress(const char *name, void **fn, int version, cuuint64_t flags) {
  CUresult result = REAL(cuGetProcAddress, name, fn, version, flags);
  swap(result, fn);
  return result;
}

CUresult cuGetProcAddress_v2(const char *name, void **fn, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status) {
  CUresult result = REAL(cuGetProcAddress_v2, name, fn, version, flags, status);
  swap(result, fn);
  return result;
}

static const struct hook *hook_named(const char *symbol) {
  const struct hook *hook = NULL;
  while ((hook = next_hook(hook)) && strcmp(hook->symbol, symbol)) {
    continue;
  }
  return hook;
}

static void *hooked_dlsym(void *handle, const char *symbol) {
  const struct hook *hook = hook_named(symbol);
  void *real = original(hook);
  void *chosen = real ? choose(hook) : NULL;
  void *found = real_dlsym()(handle, symbol);
  /* Our export is in the global scope even where the driver is not: a program that probes for CUDA
   * must get what it would have got without us, dlerror included. */
  if (found == hook->wrapper && !real) {
    void *volatile behind_us = real_dlsym()(RTLD_NEXT, symbol); /* a tail call would ask from the caller's place */
    return behind_us;
  }
  return found && (found == real || found == hook->wrapper) ? chosen : found;
}

/* Picks the function that the exported dlsym jumps to. */
RUNS_EARLY __attribute__((used, visibility("hidden"))) dlsym_function *route_dlsym(void *handle, const char *symbol) {
  bool may_be_ours = symbol && ((symbol[0] == 'c' && symbol[1] == 'u') || (symbol[0] == 'n' && symbol[1] == 'v'));
  return may_be_ours && handle != RTLD_NEXT && hook_named(symbol) ? hooked_dlsym : real_dlsym();
}

/* RTLD_NEXT and RTLD_DEFAULT depend on the caller's return address, so this must jump, not call. */
#if defined(__x86_64__)
__asm__(".pushsection .text\n.globl dlsym\n.type dlsym, @function\ndlsym:\n"
        "  .cfi_startproc\n  endbr64\n"
        "  push %rdi\n  push %rsi\n  push %rax\n  .cfi_adjust_cfa_offset 24\n"
        "  call route_dlsym\n"
        "  pop %rsi\n  pop %rsi\n  pop %rdi\n  .cfi_adjust_cfa_offset -24\n"
        "  jmp *%rax\n"
        "  .cfi_endproc\n.size dlsym, .-dlsym\n.popsection\n");
#elif defined(__aarch64__)
__asm__(".pushsection .text\n.balign 4\n.globl dlsym\n.type dlsym, %function\ndlsym:\n"
        "  hint #34\n" /* bti c */
        "  stp x29, x30, [sp, #-32]!\n  stp x0, x1, [sp, #16]\n"
        "  bl route_dlsym\n"
        "  mov x16, x0\n  ldp x0, x1, [sp, #16]\n  ldp x29, x30, [sp], #32\n"
        "  br x16\n"
        ".size dlsym, .-dlsym\n.popsection\n");
#else
#error "hooking dlsym needs x86-64 or AArch64"
#endif
