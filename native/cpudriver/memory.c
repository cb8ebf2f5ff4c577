/* Plain, pitched, managed and pinned allocations, and arrays, which only take room. */
#include <sys/mman.h>

#include "../cuda/array_bytes.h"
#include "../handlemap/handlemap.h"
#include "driver.h"

/* As on a GPU, a large allocation takes whole pages. */
enum {
  ALIGNMENT = 512,
  PAGE = 2 << 20
};

static struct handle_map allocations;

/* Managed memory stays on the host, and takes no capacity. Whole pages are mapped, so that they can
 * be shared; their entry's `references` is then one more than the descriptor of the file behind them. */
enum {
  ON_DEVICE,
  IN_PAGES,
  MANAGED
};

static void release(const struct handle_entry *entry) {
  void *memory = (void *)(uintptr_t)entry->key;
  if (entry->kind != IN_PAGES) {
    free(memory);
  } else if (memory) {
    munmap(memory, entry->bytes);
  }
  if (entry->references) {
    close(entry->references - 1);
  }
  return_capacity(entry->device, entry->bytes);
}

static CUresult allocate(CUdeviceptr *pointer, size_t bytes, int16_t kind) {
  CUcontext context;
  TRY(current_context(&context));
  if (!pointer || !bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (bytes > SIZE_MAX / 2) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  bytes = round_up(bytes, bytes > PAGE / 2 ? PAGE : ALIGNMENT);
  if (kind == ON_DEVICE && bytes >= PAGE) {
    kind = IN_PAGES;
  }
  pthread_mutex_lock(&driver_lock);
  uint64_t taken = kind == MANAGED ? 0 : bytes;
  CUresult result = take_capacity(context->device, taken);
  if (result == CUDA_SUCCESS) {
    void *memory = kind == IN_PAGES ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                    : aligned_alloc(ALIGNMENT, bytes);
    if (memory == MAP_FAILED) {
      memory = NULL;
    }
    struct handle_entry entry = {(uintptr_t)memory, taken, context, (int16_t)context->device, kind, 0};
    if (memory && handle_map_put(&allocations, entry)) {
      *pointer = entry.key;
    } else {
      release(&entry);
      result = CUDA_ERROR_OUT_OF_MEMORY;
    }
  }
  pthread_mutex_unlock(&driver_lock);
  return result;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
  return allocate(pointer, bytes, ON_DEVICE);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) {
  return allocate(pointer, bytes, MANAGED);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
  size_t bytes;
  *pitch = round_up(width, ALIGNMENT);
  return __builtin_mul_overflow(*pitch, height, &bytes) ? CUDA_ERROR_OUT_OF_MEMORY : cuMemAlloc_v2(pointer, bytes);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
  CUdeviceptr pointer = 0;
  CUresult result = cuMemAlloc_v2(&pointer, array_bytes(shape, levels));
  *array = (CUmipmappedArray)(uintptr_t)pointer;
  return result;
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
  CUmipmappedArray created;
  TRY(cuMipmappedArrayCreate(&created, shape, 1));
  *array = (CUarray)created;
  return CUDA_SUCCESS;
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape) {
  return cuArray3DCreate_v2(
      array, &(CUDA_ARRAY3D_DESCRIPTOR){shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0});
}

CUresult cuArrayDestroy(CUarray array) {
  return cuMemFree_v2((uintptr_t)array);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
  return cuMemFree_v2((uintptr_t)array);
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
  if (!memory || !bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return posix_memalign(memory, 4096, bytes) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
  cuCtxSynchronize();
  free(memory);
  return CUDA_SUCCESS;
}

/* Moves the pages into a file, in place. */
static int back_with_file(void *memory, size_t bytes) {
  int fd = memfd_create("gorun-device-memory", MFD_CLOEXEC);
  size_t written = 0;
  for (ssize_t more = 1; fd >= 0 && more > 0 && written < bytes; written += more > 0 ? (size_t)more : 0) {
    more = write(fd, (char *)memory + written, bytes - written);
  }
  if (written == bytes && mmap(memory, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED) {
    return fd;
  }
  if (fd >= 0) {
    close(fd);
  }
  return -1;
}

CUresult share_memory(CUdeviceptr pointer, int *fd, uint64_t *bytes) {
  TRY(cuCtxSynchronize()); /* nothing may write to the pages as they move */
  pthread_mutex_lock(&driver_lock);
  struct handle_entry *entry = handle_map_find(&allocations, pointer);
  CUresult result = !entry                    ? CUDA_ERROR_INVALID_VALUE
                    : entry->kind != IN_PAGES ? CUDA_ERROR_NOT_SUPPORTED
                                              : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) {
    if (!entry->references) {
      entry->references = 1 + back_with_file((void *)(uintptr_t)pointer, entry->bytes);
    }
    *bytes = entry->bytes;
    if ((*fd = entry->references - 1) < 0) {
      result = CUDA_ERROR_OPERATING_SYSTEM;
    }
  }
  pthread_mutex_unlock(&driver_lock);
  return result;
}

void free_memory_of(CUcontext context) {
  handle_map_take_owned(&allocations, context, release);
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  if (!pointer) {
    return CUDA_SUCCESS;
  }
  cuCtxSynchronize(); /* queued work may still use it */
  struct handle_entry entry;
  pthread_mutex_lock(&driver_lock);
  bool known = handle_map_take(&allocations, pointer, &entry);
  if (known) {
    release(&entry);
  }
  pthread_mutex_unlock(&driver_lock);
  return known || free_pooled(pointer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
