/* Finds the real CUDA and NVML functions, and makes cuGetProcAddress and dlsym return the wrappers in their place.
 *
 * Nothing here takes a lock, because dlsym is called before constructors, from inside cuInit, and by threads that hold
 * the loader's lock. Threads that race do the same work, and one result is kept. */
#include "hook.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Marks code that a sanitizer's runtime reaches through dlsym, before it can run instrumented code or its strcmp. */
#define RUNS_EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

/* The oldest version of dlsym on each architecture, which every glibc has. */
#if defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#else
#define DLSYM_VERSION "GLIBC_2.17"
#endif

/* ---- The real functions ---- */

typedef void *dlsym_function(void *handle, const char *symbol);

RUNS_EARLY static dlsym_function *real_dlsym(void) {
  static dlsym_function *cached;

  dlsym_function *function = __atomic_load_n(&cached, __ATOMIC_RELAXED);
  if (!function) {
    function = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
    __atomic_store_n(&cached, function, __ATOMIC_RELAXED);
  }
  return function;
}

/* Returns a new table of a library's functions, or null if the library is not loaded. It then stays loaded for good. */
static void *resolve_table(const char *soname, const char *const *symbols, size_t count) {
  void *library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
  void **table = library ? calloc(count, sizeof *table) : NULL;
  for (size_t i = 0; table && i < count; i++) {
    table[i] = real_dlsym()(library, symbols[i]);
  }

  dlerror(); /* clears our failed lookups, which the program must not see */
  return table;
}

#define SYMBOL_NAME(symbol, ...) #symbol,
#define TWIN_SYMBOL_NAMES(symbol, ...) #symbol, #symbol "_ptsz",

_Atomic(const struct cuda_driver *) found_driver;

const struct cuda_driver *find_driver(void) {
  static const char *const symbols[] = {CUDA_ALL_FUNCTIONS(SYMBOL_NAME, TWIN_SYMBOL_NAMES)};
  static const struct cuda_driver no_driver;

  struct cuda_driver *table = resolve_table("libcuda.so.1", symbols, LENGTH(symbols));
  if (!table) {
    return &no_driver;
  }

  const struct cuda_driver *unset = NULL;
  if (!atomic_compare_exchange_strong(&found_driver, &unset, table)) {
    free(table); /* another thread was faster */
  }
  return found_driver;
}

const struct nvml_library *real_nvml(void) {
  static const char *const symbols[] = {NVML_FUNCTIONS(SYMBOL_NAME)};
  static const struct nvml_library no_nvml;
  static _Atomic(const struct nvml_library *) found_nvml;
  if (found_nvml) {
    return found_nvml;
  }

  struct nvml_library *table = resolve_table("libnvidia-ml.so.1", symbols, LENGTH(symbols));
  if (!table) {
    return &no_nvml;
  }

  const struct nvml_library *unset = NULL;
  if (!atomic_compare_exchange_strong(&found_nvml, &unset, table)) {
    free(table); /* another thread was faster */
  }
  return found_nvml;
}

/* ---- The table of hooks ---- */

/* cuGetProcAddress can be looked up too, so it is always hooked. */
static const struct hook lookup_hooks[] = {
    CUDA_HOOK(cuGetProcAddress, NULL),
    CUDA_HOOK(cuGetProcAddress_v2, NULL),
    END_OF_HOOKS,
};

static bool is_cuda(const struct hook *hook) {
  return hook->symbol[0] == 'c';
}

static void *real_function_of(const struct hook *hook) {
  const char *table = is_cuda(hook) ? (const char *)real_driver() : (const char *)real_nvml();
  return *(void *const *)(table + hook->offset);
}

/* Returns what a lookup of the hooked function should give. */
static void *wrapper_if_wanted(const struct hook *hook) {
  bool is_wanted = !hook->wanted || hook->wanted();
  return is_wanted ? hook->wrapper : real_function_of(hook);
}

static const struct hook *find_by_name(const struct hook *table, const char *symbol) {
  for (const struct hook *hook = table; hook->symbol; hook++) {
    if (strcmp(hook->symbol, symbol) == 0) {
      return hook;
    }
  }
  return NULL;
}

static const struct hook *find_by_address(const struct hook *table, const void *driver_function) {
  for (const struct hook *hook = table; hook->symbol; hook++) {
    if (is_cuda(hook) && real_function_of(hook) == driver_function) {
      return hook;
    }
  }
  return NULL;
}

static const struct hook *hook_named(const char *symbol) {
  const struct hook *hook = find_by_name(lookup_hooks, symbol);
  return hook ? hook : find_by_name(hooks, symbol);
}

static const struct hook *hook_at(const void *driver_function) {
  const struct hook *hook = find_by_address(lookup_hooks, driver_function);
  return hook ? hook : find_by_address(hooks, driver_function);
}

/* ---- cuGetProcAddress ---- */

/* Replaces the function that the driver found with its wrapper. Matching by address, and not by name, leaves the choice
 * of ABI version and default stream to the driver. */
static void substitute_wrapper(CUresult result, void **function) {
  if (result != CUDA_SUCCESS || !function || !*function) {
    return;
  }

  const struct hook *hook = hook_at(*function);
  if (hook) {
    *function = wrapper_if_wanted(hook);
  }
}

CUresult cuGetProcAddress(const char *name, void **fn, int version, cuuint64_t flags) {
  CUresult result = REAL(cuGetProcAddress, name, fn, version, flags);
  substitute_wrapper(result, fn);
  return result;
}

CUresult cuGetProcAddress_v2(const char *name, void **fn, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status) {
  CUresult result = REAL(cuGetProcAddress_v2, name, fn, version, flags, status);
  substitute_wrapper(result, fn);
  return result;
}

/* ---- dlsym ---- */

/* dlsym, for a symbol that has a hook. */
static void *hooked_dlsym(void *handle, const char *symbol) {
  const struct hook *hook = hook_named(symbol);
  void *real = real_function_of(hook);
  void *chosen = real ? wrapper_if_wanted(hook) : NULL;

  /* This lookup comes last, so that dlerror describes it. */
  void *found = real_dlsym()(handle, symbol);

  /* Our wrapper is in the global scope even where the driver is not. A program that probes for CUDA must get what it
   * would have got without us. */
  if (found == hook->wrapper && !real) {
    void *volatile next = real_dlsym()(RTLD_NEXT, symbol); /* a tail call would search from the caller's library */
    return next;
  }

  bool is_hooked_function = found && (found == real || found == hook->wrapper);
  return is_hooked_function ? chosen : found;
}

/* Picks the function that the exported dlsym jumps to. */
RUNS_EARLY __attribute__((used, visibility("hidden"))) dlsym_function *route_dlsym(void *handle, const char *symbol) {
  if (!symbol || handle == RTLD_NEXT) {
    return real_dlsym();
  }

  bool may_be_cuda = symbol[0] == 'c' && symbol[1] == 'u';
  bool may_be_nvml = symbol[0] == 'n' && symbol[1] == 'v';
  if ((may_be_cuda || may_be_nvml) && hook_named(symbol)) {
    return hooked_dlsym;
  }
  return real_dlsym();
}

/* The exported dlsym. RTLD_NEXT and RTLD_DEFAULT depend on the caller's return address, so it must jump to the chosen
 * function, which C cannot guarantee. It saves its two arguments, calls route_dlsym, restores them, and jumps. */
#if defined(__x86_64__)
__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, @function\n"
        "dlsym:\n"
        "  .cfi_startproc\n"
        "  endbr64\n"
        "  push %rdi\n"
        "  push %rsi\n"
        "  push %rax\n" /* aligns the stack */
        "  .cfi_adjust_cfa_offset 24\n"
        "  call route_dlsym\n"
        "  pop %rsi\n" /* drops the padding */
        "  pop %rsi\n"
        "  pop %rdi\n"
        "  .cfi_adjust_cfa_offset -24\n"
        "  jmp *%rax\n"
        "  .cfi_endproc\n"
        ".size dlsym, .-dlsym\n"
        ".popsection\n");
#elif defined(__aarch64__)
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        "dlsym:\n"
        "  hint #34\n" /* bti c */
        "  stp x29, x30, [sp, #-32]!\n"
        "  stp x0, x1, [sp, #16]\n"
        "  bl route_dlsym\n"
        "  mov x16, x0\n"
        "  ldp x0, x1, [sp, #16]\n"
        "  ldp x29, x30, [sp], #32\n"
        "  br x16\n"
        ".size dlsym, .-dlsym\n"
        ".popsection\n");
#else
#error "hooking dlsym needs x86-64 or AArch64"
#endif
