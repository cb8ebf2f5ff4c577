/* The calls that give memory to someone who cannot be paused: another process, a network card or a multicast group.
 * Such memory then stays on the GPU until it is freed.
 *
 * The driver's own IPC refuses mapped memory, so a plain allocation's is done here, over exported descriptors. */
#include <string.h>
#include <unistd.h>

#include "../core/log.h"
#include "allocations.h"
#include "devices.h"
#include "ipc_server.h"
#include "policy/chunking.h"
#include "swap.h"

/* A handle of the driver's own, and everything when swap is off, is left as it is. */
static CUresult fix_handle(CUmemGenericAllocationHandle *handle) {
  return swap_is_on() ? swap_fix_handle(handle) : CUDA_SUCCESS;
}

static CUresult fix_range(CUdeviceptr start, size_t bytes) {
  return swap_is_on() ? swap_fix_range(start, bytes) : CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  RETURN_IF_ERROR(fix_handle(&handle));
  return REAL(cuMemExportToShareableHandle, shareable, handle, type, flags);
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr start, size_t bytes, CUmemRangeHandleType type,
                                       unsigned long long flags) {
  RETURN_IF_ERROR(fix_range(start, bytes));
  return REAL(cuMemGetHandleForAddressRange, handle, start, bytes, type, flags);
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle group, size_t group_offset,
                            CUmemGenericAllocationHandle handle, size_t offset, size_t bytes,
                            unsigned long long flags) {
  RETURN_IF_ERROR(fix_handle(&handle));
  return REAL(cuMulticastBindMem, group, group_offset, handle, offset, bytes, flags);
}

CUresult cuMulticastBindMem_v2(CUmemGenericAllocationHandle group, CUdevice device, size_t group_offset,
                               CUmemGenericAllocationHandle handle, size_t offset, size_t bytes,
                               unsigned long long flags) {
  RETURN_IF_ERROR(fix_handle(&handle));
  return REAL(cuMulticastBindMem_v2, group, device, group_offset, handle, offset, bytes, flags);
}

CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle group, size_t group_offset, CUdeviceptr start, size_t bytes,
                             unsigned long long flags) {
  RETURN_IF_ERROR(fix_range(start, bytes));
  return REAL(cuMulticastBindAddr, group, group_offset, start, bytes, flags);
}

CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle group, CUdevice device, size_t group_offset,
                                CUdeviceptr start, size_t bytes, unsigned long long flags) {
  RETURN_IF_ERROR(fix_range(start, bytes));
  return REAL(cuMulticastBindAddr_v2, group, device, group_offset, start, bytes, flags);
}

static CUresult export_allocation(const struct swap_allocation *allocation, CUipcMemHandle *handle) {
  if (!handle || allocation->origin != ORIGIN_PLAIN) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  struct ipc_handle content;
  RETURN_IF_ERROR(ipc_server_start(&content));
  RETURN_IF_ERROR(swap_fix_range(allocation->start, allocation->bytes));

  lock_acquire(&chunks_lock);
  struct swap_allocation *listed = swap_allocation_find_locked(allocation->start);
  if (listed) {
    listed->is_exported = true;
  }
  lock_release(&chunks_lock);

  content.start = allocation->start;
  content.id = allocation->id;
  content.bytes = allocation->bytes;
  content.chunk_bytes = allocation->chunk_bytes;
  memcpy(handle, &content, sizeof content);
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr pointer) {
  struct swap_allocation allocation;
  if (swap_is_on() && swap_allocation_read(pointer, &allocation)) {
    return export_allocation(&allocation, handle);
  }
  return REAL(cuIpcGetMemHandle, handle, pointer);
}

static CUresult import_chunk(void *socket_fd, size_t bytes, CUmemGenericAllocationHandle *handle) {
  int fd = ipc_receive_chunk(*(int *)socket_fd);
  if (fd < 0) {
    return CUDA_ERROR_INVALID_HANDLE;
  }

  void *shareable = (void *)(intptr_t)fd;
  CUresult result = REAL(cuMemImportFromShareableHandle, handle, shareable, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  close(fd);
  return result;
}

static CUresult import_allocation(const struct ipc_handle *handle, CUdeviceptr *pointer) {
  struct swap_allocation wanted = {.bytes = handle->bytes, .chunk_bytes = handle->chunk_bytes, .origin = ORIGIN_IMPORT};
  wanted.device = swap_current_device(&wanted.owner);
  if (!swap_device_find(wanted.device) || ipc_is_own(handle)) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  if (!pointer || handle->chunk_bytes == 0 || handle->chunk_bytes % CHUNK_PAGE_BYTES != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  int socket_fd = ipc_connect(handle);
  if (socket_fd < 0) {
    log_message(LOG_WARNING, "cannot open shared GPU memory: its owner has ended, or is in another network namespace");
    return CUDA_ERROR_INVALID_HANDLE;
  }

  CUstreamCaptureMode mode = driver_relax_capture_mode();
  CUresult result = swap_allocation_build(wanted, import_chunk, &socket_fd, pointer);
  driver_restore_capture_mode(mode);
  close(socket_fd);
  return result;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *pointer, CUipcMemHandle handle, unsigned flags) {
  struct ipc_handle content;
  memcpy(&content, &handle, sizeof content);
  if (content.magic != IPC_MAGIC) {
    return WITH_ROOM(NO_DEVICE, 0, REAL(cuIpcOpenMemHandle_v2, pointer, handle, flags));
  }

  if (!swap_is_on()) {
    log_message(LOG_ERROR, "cannot open memory that a swapping job has shared; run this job with --gpu-swap too");
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return import_allocation(&content, pointer);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr pointer) {
  struct swap_allocation allocation;
  if (!swap_is_on() || !swap_allocation_read(pointer, &allocation)) {
    return REAL(cuIpcCloseMemHandle, pointer);
  }

  CUstreamCaptureMode mode = driver_relax_capture_mode();
  bool is_closed = allocation.origin == ORIGIN_IMPORT && swap_allocation_free(pointer);
  driver_restore_capture_mode(mode);
  return is_closed ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult enable_peer_access(CUcontext peer_context, unsigned flags) {
  RETURN_IF_ERROR(REAL(cuCtxEnablePeerAccess, peer_context, flags));

  CUdevice owner = driver_device_of(peer_context);
  CUdevice user = driver_current_device();
  if (swap_device_find(owner) && swap_device_find(user)) {
    swap_allocations_allow_peer(owner, user);
  }
  return CUDA_SUCCESS;
}

/* The driver's call leaves out mapped memory. A peer in the same process is paused with it, so nothing is fixed. */
CUresult cuCtxEnablePeerAccess(CUcontext peer_context, unsigned flags) {
  if (!swap_is_on()) {
    return REAL(cuCtxEnablePeerAccess, peer_context, flags);
  }
  return WHILE_RESIDENT(enable_peer_access(peer_context, flags));
}
