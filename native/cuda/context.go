package cuda

// #include "binding.h"
import "C"

import (
	"errors"
	"slices"
	"unsafe"
)

// Context is a device's primary context with a current stream, which [Context.On] changes. It owns all that is made through it.
type Context struct {
	Device Device

	stream   C.CUstream
	launches uint64
	cleanups []func() error

	allocations map[Pointer]int64 // their bytes
	held, peak  int64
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
	c := &Context{Device: device, allocations: map[Pointer]int64{}}
	c.onClose(func() error {
		return check("cuDevicePrimaryCtxRelease", C.gorun_cuDevicePrimaryCtxRelease_v2(handle))
	})
	var stream Stream
	if err = check("cuCtxSetCurrent", C.gorun_cuCtxSetCurrent(primary)); err == nil {
		stream, err = c.NewStream()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.stream = stream.handle
	return c, nil
}

func (c *Context) onClose(cleanup func() error) { c.cleanups = append(c.cleanups, cleanup) }

// Close undoes everything in the reverse order of its making. Buffers go with the primary context,
// once its last user has released it.
func (c *Context) Close() error {
	var errs []error
	for _, cleanup := range slices.Backward(c.cleanups) {
		errs = append(errs, cleanup())
	}
	c.cleanups = nil
	return errors.Join(errs...)
}

// Stream returns the current CUstream, for libraries such as NCCL.
func (c *Context) Stream() unsafe.Pointer { return unsafe.Pointer(c.stream) }

// Launches counts the launch calls made so far. A graph's replay is one call.
func (c *Context) Launches() uint64 { return c.launches }

// Synchronize waits for the work on the current stream.
func (c *Context) Synchronize() error {
	return check("cuStreamSynchronize", C.gorun_cuStreamSynchronize(c.stream))
}

// Memory returns the free and total bytes, as the driver or an interposer reports them.
func (c *Context) Memory() (free, total int64, err error) {
	var f, t C.size_t
	err = check("cuMemGetInfo", C.gorun_cuMemGetInfo_v2(&f, &t))
	return int64(f), int64(t), err
}
