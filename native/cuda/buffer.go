package cuda

// #include <stdlib.h>
// #include "binding.h"
import "C"

import (
	"fmt"
	"unsafe"
)

// Pointer is an address in device memory.
type Pointer uint64

// Element is a type that device buffers hold.
type Element interface {
	~uint8 | ~int32 | ~uint32 | ~int64 | ~uint64 | ~float32 | ~float64
}

// Buffer is an array in device memory.
type Buffer[T Element] struct {
	Pointer Pointer
	Len     int // in elements
}

func bytesOf[T Element](count int) C.size_t {
	var element T

	return C.size_t(count) * C.size_t(unsafe.Sizeof(element))
}

// start returns the buffer's address as the driver takes it.
func (b Buffer[T]) start() C.CUdeviceptr {
	return C.CUdeviceptr(b.Pointer)
}

// Alloc returns an uninitialised buffer that lives until it is freed or the context is closed.
func Alloc[T Element](c *Context, count int) (Buffer[T], error) {
	bytes := bytesOf[T](count)

	var pointer C.CUdeviceptr
	if err := check("cuMemAlloc", C.gorun_cuMemAlloc_v2(&pointer, bytes)); err != nil {
		return Buffer[T]{}, fmt.Errorf("allocating %d bytes: %w", bytes, err)
	}

	c.allocations[Pointer(pointer)] = int64(bytes)
	c.allocatedBytes += int64(bytes)
	c.peakBytes = max(c.peakBytes, c.allocatedBytes)

	return Buffer[T]{Pointer: Pointer(pointer), Len: count}, nil
}

// Allocate is [Alloc] for a series of allocations that share one error check. It stores its error
// in *err, and does nothing if *err is already set.
func Allocate[T Element](c *Context, count int, err *error) (buffer Buffer[T]) {
	if *err == nil {
		buffer, *err = Alloc[T](c, count)
	}

	return buffer
}

// Free frees what [Alloc] returned. The driver first waits for the device's work.
func (c *Context) Free(pointer Pointer) error {
	c.allocatedBytes -= c.allocations[pointer]
	delete(c.allocations, pointer)

	return check("cuMemFree", C.gorun_cuMemFree_v2(C.CUdeviceptr(pointer)))
}

// PeakMemory returns the most bytes that the context's buffers have taken at once since its last call.
func (c *Context) PeakMemory() (peak int64) {
	peak = c.peakBytes
	c.peakBytes = c.allocatedBytes

	return peak
}

// MemoryKinds names the ways to allocate device memory that [Context.Take] knows.
var MemoryKinds = []string{
	"plain", "pitched", "managed",
	"async", "async-ptsz", "pool", "pool-ptsz",
	"virtual",
	"array", "array3d", "mipmap",
	"graph",
}

// Take allocates on the first device in one of the [MemoryKinds], to test a memory limit. The
// bytes must be a multiple of 4 MiB. They stay allocated until the process ends.
func (c *Context) Take(kind string, bytes int64) error {
	name := C.CString(kind)
	defer C.free(unsafe.Pointer(name))

	return check(kind+" allocation", C.gorun_take(name, C.size_t(bytes), c.stream))
}

// Slice returns the elements from index from up to, but not including, index to. Like a slice
// expression, it panics if they are out of range.
func (b Buffer[T]) Slice(from, to int) Buffer[T] {
	if from < 0 || from > to || to > b.Len {
		panic(fmt.Sprintf("cuda: slice [%d:%d] of a buffer of %d", from, to, b.Len))
	}

	return Buffer[T]{Pointer: b.Pointer + Pointer(bytesOf[T](from)), Len: to - from}
}

// Upload copies values to the start of the buffer, and waits until they are there.
func (b Buffer[T]) Upload(values []T) error {
	target := b.Slice(0, len(values))
	source := unsafe.Pointer(unsafe.SliceData(values))

	result := C.gorun_cuMemcpyHtoD_v2(target.start(), source, bytesOf[T](len(values)))
	if err := check("cuMemcpyHtoD", result); err != nil {
		return err
	}

	// A copy from pageable memory may return while the data is still on its way to the device.
	return check("cuCtxSynchronize", C.gorun_cuCtxSynchronize())
}

// Read fills values from the start of the buffer. It does not wait for the current stream, so call
// [Context.Synchronize] first.
func (b Buffer[T]) Read(values []T) error {
	source := b.Slice(0, len(values))
	target := unsafe.Pointer(unsafe.SliceData(values))

	return check("cuMemcpyDtoH", C.gorun_cuMemcpyDtoH_v2(target, source.start(), bytesOf[T](len(values))))
}

// Download returns a copy of the whole buffer. Like [Buffer.Read], it does not wait for the stream.
func (b Buffer[T]) Download() ([]T, error) {
	values := make([]T, b.Len)

	return values, b.Read(values)
}

// Copy queues a copy of one buffer to the start of another, on the current stream.
func Copy[T Element](c *Context, to, from Buffer[T]) error {
	target := to.Slice(0, from.Len)
	result := C.gorun_cuMemcpyDtoDAsync_v2(target.start(), from.start(), bytesOf[T](from.Len), c.stream)

	return check("cuMemcpyDtoDAsync", result)
}
