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
	Len     int
}

func bytesOf[T Element](count int) C.size_t {
	var element T
	return C.size_t(count) * C.size_t(unsafe.Sizeof(element))
}

// Alloc returns an uninitialised buffer that lives until it is freed or the context is closed.
func Alloc[T Element](c *Context, count int) (Buffer[T], error) {
	var pointer C.CUdeviceptr
	if err := check("cuMemAlloc", C.gorun_cuMemAlloc_v2(&pointer, bytesOf[T](count))); err != nil {
		return Buffer[T]{}, fmt.Errorf("allocating %d bytes: %w", bytesOf[T](count), err)
	}
	c.allocations[Pointer(pointer)] = int64(bytesOf[T](count))
	c.held += int64(bytesOf[T](count))
	c.peak = max(c.peak, c.held)
	return Buffer[T]{Pointer(pointer), count}, nil
}

// Allocate is [Alloc] for a run of allocations with one check: it does nothing once *err is set.
func Allocate[T Element](c *Context, count int, err *error) (buffer Buffer[T]) {
	if *err == nil {
		buffer, *err = Alloc[T](c, count)
	}
	return buffer
}

// Free frees what [Alloc] returned. The driver first waits for the device's work.
func (c *Context) Free(pointer Pointer) error {
	c.held -= c.allocations[pointer]
	delete(c.allocations, pointer)
	return check("cuMemFree", C.gorun_cuMemFree_v2(C.CUdeviceptr(pointer)))
}

// PeakMemory returns the most bytes that the context's buffers have held since the last call.
func (c *Context) PeakMemory() (peak int64) {
	peak, c.peak = c.peak, c.held
	return peak
}

// MemoryKinds are the ways to get device memory that [Context.Take] knows.
var MemoryKinds = []string{"plain", "pitched", "managed", "async", "async-ptsz", "pool", "pool-ptsz", "virtual", "array", "array3d", "mipmap", "graph"}

// Take gets a multiple of 4 MiB on the first device in one of the [MemoryKinds], to test a cap. It is held until the process ends.
func (c *Context) Take(kind string, bytes int64) error {
	name := C.CString(kind)
	defer C.free(unsafe.Pointer(name))
	return check(kind+" allocation", C.gorun_take(name, C.size_t(bytes), c.stream))
}

// Slice returns the part of the buffer from element from up to element to.
func (b Buffer[T]) Slice(from, to int) Buffer[T] {
	if from < 0 || from > to || to > b.Len {
		panic(fmt.Sprintf("cuda: slice [%d:%d] of a buffer of %d", from, to, b.Len))
	}
	return Buffer[T]{b.Pointer + Pointer(bytesOf[T](from)), to - from}
}

// Upload copies values to the start of the buffer, and waits until they are there.
func (b Buffer[T]) Upload(values []T) error {
	b = b.Slice(0, len(values))
	source := unsafe.Pointer(unsafe.SliceData(values))
	if err := check("cuMemcpyHtoD", C.gorun_cuMemcpyHtoD_v2(C.CUdeviceptr(b.Pointer), source, bytesOf[T](b.Len))); err != nil {
		return err
	}
	// A copy from pageable memory may return while it is still on its way to the device.
	return check("cuCtxSynchronize", C.gorun_cuCtxSynchronize())
}

// Read fills values from the start of the buffer. Synchronize first: it does not wait for the stream.
func (b Buffer[T]) Read(values []T) error {
	b = b.Slice(0, len(values))
	target := unsafe.Pointer(unsafe.SliceData(values))
	return check("cuMemcpyDtoH", C.gorun_cuMemcpyDtoH_v2(target, C.CUdeviceptr(b.Pointer), bytesOf[T](b.Len)))
}

// Download returns a copy of the whole buffer, as [Buffer.Read] would fill it.
func (b Buffer[T]) Download() ([]T, error) {
	values := make([]T, b.Len)
	return values, b.Read(values)
}

// Copy queues a copy of one buffer to the start of another on the current stream.
func Copy[T Element](c *Context, to, from Buffer[T]) error {
	to = to.Slice(0, from.Len)
	return check("cuMemcpyDtoDAsync",
		C.gorun_cuMemcpyDtoDAsync_v2(C.CUdeviceptr(to.Pointer), C.CUdeviceptr(from.Pointer), bytesOf[T](from.Len), c.stream))
}

func (b Buffer[T]) address() Pointer { return b.Pointer }
