package cuda

// #include "binding.h"
import "C"

import (
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Host is an array in host memory outside Go's heap, which a queued copy may therefore use.
type Host[T Element] []T

// Pinned returns page-locked memory, which the device reaches directly. It lives until the context is closed.
func Pinned[T Element](c *Context, count int) (Host[T], error) {
	memory, _, err := PinnedForNow[T](c, count)
	return memory, err
}

// PinnedForNow is [Pinned] for memory that may be freed sooner.
func PinnedForNow[T Element](c *Context, count int) (_ Host[T], free func() error, _ error) {
	var memory unsafe.Pointer
	if err := check("cuMemHostAlloc", C.gorun_cuMemHostAlloc(&memory, bytesOf[T](count), 0)); err != nil {
		return nil, nil, fmt.Errorf("pinning %d bytes: %w", bytesOf[T](count), err)
	}
	free = sync.OnceValue(func() error { return check("cuMemFreeHost", C.gorun_cuMemFreeHost(memory)) })
	c.onClose(free)
	return unsafe.Slice((*T)(memory), count), free, nil
}

// Pageable returns ordinary memory, which the driver copies by way of its own buffers. It lives until the context is closed.
func Pageable[T Element](c *Context, count int) (Host[T], error) {
	memory, err := unix.Mmap(-1, 0, int(bytesOf[T](count)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", bytesOf[T](count), err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // small pages are only slower
	c.onClose(func() error {
		C.gorun_cuCtxSynchronize() // a failed step may have left a copy queued
		return unix.Munmap(memory)
	})
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), count), nil
}

// CopyIn queues a copy from the host to the start of the buffer, on the current stream.
func CopyIn[T Element](c *Context, to Buffer[T], from Host[T]) error {
	to = to.Slice(0, len(from))
	return check("cuMemcpyHtoDAsync",
		C.gorun_cuMemcpyHtoDAsync_v2(C.CUdeviceptr(to.Pointer), unsafe.Pointer(unsafe.SliceData(from)), bytesOf[T](to.Len), c.stream))
}

// CopyOut queues a copy of the buffer to the start of host memory, on the current stream.
func CopyOut[T Element](c *Context, to Host[T], from Buffer[T]) error {
	to = to[:from.Len:len(to)]
	return check("cuMemcpyDtoHAsync",
		C.gorun_cuMemcpyDtoHAsync_v2(unsafe.Pointer(unsafe.SliceData(to)), C.CUdeviceptr(from.Pointer), bytesOf[T](from.Len), c.stream))
}
