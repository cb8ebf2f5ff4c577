/* Plain allocations, and what the driver reports of memory. */
#include <pthread.h>

#include "../handlemap/handlemap.h"
#include "ledger.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct handle_map allocations;

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
  struct gpu *gpu;
  TRY(current_gpu(&gpu));
  if (!gpu || !gpu->limits.memory) return REAL(cuMemAlloc_v2, pointer, bytes);
  if (!ledger_reserve(gpu, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  CUresult result = REAL(cuMemAlloc_v2, pointer, bytes);
  if (result != CUDA_SUCCESS) {
    ledger_adjust(gpu, -(int64_t)bytes);
    return result;
  }
  pthread_mutex_lock(&lock);
  handle_map_put(&allocations, (struct handle_entry){*pointer, bytes, NULL, (int16_t)gpu->device, 0, 0});
  pthread_mutex_unlock(&lock);
  return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  struct handle_entry entry;
  struct gpu *gpu;
  pthread_mutex_lock(&lock);
  bool known = handle_map_take(&allocations, pointer, &entry);
  pthread_mutex_unlock(&lock);
  CUresult result = REAL(cuMemFree_v2, pointer);
  if (known && gpu_of(entry.device, &gpu) == CUDA_SUCCESS) ledger_adjust(gpu, -(int64_t)entry.bytes);
  return result;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total) {
  struct gpu *gpu;
  TRY(REAL(cuMemGetInfo_v2, free_bytes, total));
  TRY(current_gpu(&gpu));
  if (!gpu || !gpu->limits.memory) return CUDA_SUCCESS;
  uint64_t cap = gpu->limits.memory, used = ledger_total(gpu->shared), left = used < cap ? cap - used : 0;
  if (total && *total > cap) *total = cap;
  if (free_bytes && *free_bytes > left) *free_bytes = left;
  return CUDA_SUCCESS;
}
