package cuda

// #include "binding.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"
)

// Context is a device's primary context with one stream. It owns all that is made through it.
type Context struct {
	Device Device

	stream   C.CUstream
	launches uint64
	cleanups []func() error
}

// Open makes the device's primary context current on this thread.
func Open(ordinal int) (*Context, error) {
	if err := initialize(); err != nil {
		return nil, err
	}
	handle, device, err := describe(ordinal)
	if err != nil {
		return nil, err
	}
	var primary C.CUcontext
	if err := check("cuDevicePrimaryCtxRetain", C.gorun_cuDevicePrimaryCtxRetain(&primary, handle)); err != nil {
		return nil, err
	}
	c := &Context{Device: device}
	c.onClose(func() error {
		return check("cuDevicePrimaryCtxRelease", C.gorun_cuDevicePrimaryCtxRelease_v2(handle))
	})
	var stream C.CUstream
	err = check("cuCtxSetCurrent", C.gorun_cuCtxSetCurrent(primary))
	if err == nil {
		err = check("cuStreamCreate", C.gorun_cuStreamCreate(&stream, C.CU_STREAM_NON_BLOCKING))
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.stream = stream
	c.onClose(func() error { return check("cuStreamDestroy", C.gorun_cuStreamDestroy_v2(stream)) })
	return c, nil
}

func (c *Context) onClose(cleanup func() error) { c.cleanups = append(c.cleanups, cleanup) }

// Close frees everything in the reverse order of its making.
func (c *Context) Close() error {
	var errs []error
	for _, cleanup := range slices.Backward(c.cleanups) {
		errs = append(errs, cleanup())
	}
	c.cleanups = nil
	return errors.Join(errs...)
}

// Stream returns the context's CUstream, for libraries such as NCCL.
func (c *Context) Stream() unsafe.Pointer { return unsafe.Pointer(c.stream) }

// Launches counts the launch calls made so far. A graph's replay is one call.
func (c *Context) Launches() uint64 { return c.launches }

// Synchronize waits for the work on the context's stream.
func (c *Context) Synchronize() error {
	return check("cuStreamSynchronize", C.gorun_cuStreamSynchronize(c.stream))
}

// Memory returns the free and total bytes, as the driver or an interposer reports them.
func (c *Context) Memory() (free, total int64, err error) {
	var f, t C.size_t
	err = check("cuMemGetInfo", C.gorun_cuMemGetInfo_v2(&f, &t))
	return int64(f), int64(t), err
}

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

// Alloc returns an uninitialised buffer that lives until the context is closed.
func Alloc[T Element](c *Context, count int) (Buffer[T], error) {
	var pointer C.CUdeviceptr
	if err := check("cuMemAlloc", C.gorun_cuMemAlloc_v2(&pointer, bytesOf[T](count))); err != nil {
		return Buffer[T]{}, fmt.Errorf("allocating %d bytes: %w", bytesOf[T](count), err)
	}
	c.onClose(func() error { return check("cuMemFree", C.gorun_cuMemFree_v2(pointer)) })
	return Buffer[T]{Pointer(pointer), count}, nil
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

// Copy queues a copy of one buffer to the start of another on the context's stream.
func Copy[T Element](c *Context, to, from Buffer[T]) error {
	to = to.Slice(0, from.Len)
	return check("cuMemcpyDtoDAsync",
		C.gorun_cuMemcpyDtoDAsync_v2(C.CUdeviceptr(to.Pointer), C.CUdeviceptr(from.Pointer), bytesOf[T](from.Len), c.stream))
}

func (b Buffer[T]) address() Pointer { return b.Pointer }
