package cuda

// #include "binding.h"
import "C"

import "time"

// Stream is a queue of work that runs in order, and concurrently with the context's other streams.
type Stream struct {
	handle C.CUstream
}

// NewStream makes a stream that lives until the context is closed.
func (c *Context) NewStream() (Stream, error) {
	var handle C.CUstream
	if err := check("cuStreamCreate", C.gorun_cuStreamCreate(&handle, C.CU_STREAM_NON_BLOCKING)); err != nil {
		return Stream{}, err
	}
	c.onClose(func() error {
		return check("cuStreamDestroy", C.gorun_cuStreamDestroy_v2(handle))
	})

	return Stream{handle: handle}, nil
}

// On makes the calls as [InOrder] does, with this stream as the current one while they run.
func (c *Context) On(stream Stream, calls ...func() error) error {
	previous := c.stream
	c.stream = stream.handle
	defer func() { c.stream = previous }()

	return InOrder(calls...)
}

// InOrder makes the calls one after another. It stops at the first error, and returns it.
func InOrder(calls ...func() error) error {
	for _, call := range calls {
		if err := call(); err != nil {
			return err
		}
	}

	return nil
}

// Event marks a point in a stream's work.
type Event struct {
	context *Context
	handle  C.CUevent
}

// NewEvents makes events that live until the context is closed. [Event.Since] needs timed events,
// which cost more to record.
func (c *Context) NewEvents(count int, timed bool) ([]Event, error) {
	var flags C.uint
	if !timed {
		flags = C.CU_EVENT_DISABLE_TIMING
	}

	events := make([]Event, count)
	for i := range events {
		var handle C.CUevent
		if err := check("cuEventCreate", C.gorun_cuEventCreate(&handle, flags)); err != nil {
			return nil, err
		}
		c.onClose(func() error {
			return check("cuEventDestroy", C.gorun_cuEventDestroy_v2(handle))
		})

		events[i] = Event{context: c, handle: handle}
	}

	return events, nil
}

// Record places the event after the work that the current stream has now.
func (e Event) Record() error {
	return check("cuEventRecord", C.gorun_cuEventRecord(e.handle, e.context.stream))
}

// Await makes the current stream's later work wait for the event. The host does not wait.
func (e Event) Await() error {
	return check("cuStreamWaitEvent", C.gorun_cuStreamWaitEvent(e.context.stream, e.handle, 0))
}

// Reached reports whether the work before the event is done. After [Context.Fail] it returns that error.
func (e Event) Reached() (bool, error) {
	result := C.gorun_cuEventQuery(e.handle)
	if e.context != nil && e.context.failed() != nil {
		return false, e.context.failed()
	}
	if result == C.CUDA_ERROR_NOT_READY {
		return false, nil
	}

	return result == C.CUDA_SUCCESS, check("cuEventQuery", result)
}

// Since returns the device's time from an earlier event to this one. Both must have been reached.
func (e Event) Since(earlier Event) (time.Duration, error) {
	var milliseconds C.float
	err := check("cuEventElapsedTime", C.gorun_cuEventElapsedTime(&milliseconds, earlier.handle, e.handle))

	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}
