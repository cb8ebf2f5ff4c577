package cuda

// #include "binding.h"
import "C"

import (
	"errors"
	"slices"
	"sync/atomic"
	"unsafe"
)

// Context is a device's primary context, together with a current stream that [Context.On] changes.
// It owns the streams, events, modules and memory that are made through it.
type Context struct {
	Device Device

	stream   C.CUstream
	launches uint64
	cleanups []func() error
	failure  atomic.Pointer[error] // set by Fail

	allocations    map[Pointer]int64 // each buffer's bytes
	allocatedBytes int64
	peakBytes      int64
}

// Open makes the device's primary context current on this thread.
func Open(ordinal int) (*Context, error) {
	handle, err := deviceHandle(ordinal)
	if err != nil {
		return nil, err
	}

	device, err := describe(handle)
	if err != nil {
		return nil, err
	}

	c := &Context{Device: device, allocations: map[Pointer]int64{}}
	if err := c.activate(handle); err != nil {
		return nil, errors.Join(err, c.Close())
	}

	return c, nil
}

// activate retains the primary context, makes it current, and creates the first stream.
func (c *Context) activate(device C.CUdevice) error {
	var primary C.CUcontext
	if err := check("cuDevicePrimaryCtxRetain", C.gorun_cuDevicePrimaryCtxRetain(&primary, device)); err != nil {
		return err
	}
	c.onClose(func() error {
		return check("cuDevicePrimaryCtxRelease", C.gorun_cuDevicePrimaryCtxRelease_v2(device))
	})

	if err := check("cuCtxSetCurrent", C.gorun_cuCtxSetCurrent(primary)); err != nil {
		return err
	}

	stream, err := c.NewStream()
	c.stream = stream.handle

	return err
}

func (c *Context) onClose(cleanup func() error) {
	c.cleanups = append(c.cleanups, cleanup)
}

// Close releases all that the context owns, newest first. The driver frees its buffers with the
// primary context, once the last user has released that.
func (c *Context) Close() error {
	var errs []error
	for _, cleanup := range slices.Backward(c.cleanups) {
		errs = append(errs, cleanup())
	}
	c.cleanups = nil

	return errors.Join(errs...)
}

// Stream returns the current CUstream, for libraries such as NCCL.
func (c *Context) Stream() unsafe.Pointer {
	return unsafe.Pointer(c.stream)
}

// Functions returns the driver's functions, for C code, as the struct cuda_driver of
// cuda_functions.h. A context must have been opened.
func Functions() unsafe.Pointer {
	return unsafe.Pointer(C.gorun_driver())
}

// Launches returns the number of launch calls made so far. A graph's replay counts as one.
func (c *Context) Launches() uint64 {
	return c.launches
}

// Synchronize waits for the work on the current stream. After [Context.Fail] it returns that error.
func (c *Context) Synchronize() error {
	if err := c.failed(); err != nil {
		return err // the work may never end
	}

	result := C.gorun_cuStreamSynchronize(c.stream)
	if err := c.failed(); err != nil {
		return err
	}

	return check("cuStreamSynchronize", result)
}

// Fail records that the context's queued work cannot give right results. From then on,
// [Context.Synchronize] and [Event.Reached] return the first such error. It is for a library that
// cancels its own kernels, as NCCL does when it aborts: to the driver those kernels succeed.
//
// Unlike the other methods, Fail may be called from any goroutine.
func (c *Context) Fail(err error) {
	if err != nil {
		c.failure.CompareAndSwap(nil, &err)
	}
}

// failed returns the error given to Fail, or nil.
func (c *Context) failed() error {
	if err := c.failure.Load(); err != nil {
		return *err
	}

	return nil
}

// Memory returns the free and total bytes, as the driver or an interposer reports them.
func (c *Context) Memory() (free, total int64, err error) {
	var freeBytes, totalBytes C.size_t
	err = check("cuMemGetInfo", C.gorun_cuMemGetInfo_v2(&freeBytes, &totalBytes))

	return int64(freeBytes), int64(totalBytes), err
}
