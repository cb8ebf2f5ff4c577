package cuda

// #include "binding.h"
import "C"

import (
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Host is an array in host memory. It lies outside Go's heap, so a queued copy may use it.
type Host[T Element] []T

func (h Host[T]) start() unsafe.Pointer {
	return unsafe.Pointer(unsafe.SliceData(h))
}

// Pinned returns page-locked memory, which the device reads and writes directly. It lives until the
// context is closed.
func Pinned[T Element](c *Context, count int) (Host[T], error) {
	memory, _, err := PinnedForNow[T](c, count)

	return memory, err
}

// PinnedForNow is [Pinned], and also returns a function that frees the memory early.
func PinnedForNow[T Element](c *Context, count int) (_ Host[T], free func() error, _ error) {
	bytes := bytesOf[T](count)

	var memory unsafe.Pointer
	if err := check("cuMemHostAlloc", C.gorun_cuMemHostAlloc(&memory, bytes, 0)); err != nil {
		return nil, nil, fmt.Errorf("pinning %d bytes: %w", bytes, err)
	}

	free = sync.OnceValue(func() error {
		return check("cuMemFreeHost", C.gorun_cuMemFreeHost(memory))
	})
	c.onClose(free)

	return unsafe.Slice((*T)(memory), count), free, nil
}

// Pageable returns ordinary memory, which the driver copies through staging buffers of its own. It
// lives until the context is closed.
func Pageable[T Element](c *Context, count int) (Host[T], error) {
	bytes := int(bytesOf[T](count))

	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", bytes, err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // without huge pages, copies are only slower

	c.onClose(func() error {
		C.gorun_cuCtxSynchronize() // a failed step may have left a copy queued

		return unix.Munmap(memory)
	})

	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), count), nil
}

// CopyIn queues a copy from the host to the start of the buffer, on the current stream.
func CopyIn[T Element](c *Context, to Buffer[T], from Host[T]) error {
	target := to.Slice(0, len(from))
	result := C.gorun_cuMemcpyHtoDAsync_v2(target.start(), from.start(), bytesOf[T](len(from)), c.stream)

	return check("cuMemcpyHtoDAsync", result)
}

// CopyOut queues a copy of the buffer to the start of host memory, on the current stream.
func CopyOut[T Element](c *Context, to Host[T], from Buffer[T]) error {
	target := to[:from.Len:len(to)] // panics if the buffer does not fit
	result := C.gorun_cuMemcpyDtoHAsync_v2(target.start(), from.start(), bytesOf[T](from.Len), c.stream)

	return check("cuMemcpyDtoHAsync", result)
}
