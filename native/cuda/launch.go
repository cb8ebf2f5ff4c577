package cuda

// #include <stdlib.h>
// #include "binding.h"
import "C"

import (
	"errors"
	"unsafe"
)

// Replay issues prepared work on the current stream. It does not wait for the work.
type Replay func() error

// Prepare copies the sequence into C memory, and returns a function that issues it launch by launch.
// The function is valid until the context is closed.
func (c *Context) Prepare(s *Sequence) (Replay, error) {
	if s.err != nil {
		return nil, s.err
	}

	prepared := copyToC(s)
	c.onClose(func() error {
		prepared.free()

		return nil
	})

	return func() error { return c.replay(prepared.launches) }, nil
}

// Issue issues the sequence once. Use it for launches whose arguments change from step to step.
func (c *Context) Issue(s *Sequence) error {
	if s.err != nil {
		return s.err
	}

	prepared := copyToC(s)
	defer prepared.free() // the driver copies a launch's arguments before it returns

	return c.replay(prepared.launches)
}

// Launch issues one launch, which it describes as [Sequence.Launch] does.
func (c *Context) Launch(kernel Kernel, threads int, args ...any) error {
	var s Sequence
	s.Launch(kernel, threads, args...)

	return c.Issue(&s)
}

func (c *Context) replay(launches []C.struct_gorun_launch) error {
	var issued C.uint64_t
	result := C.gorun_replay(unsafe.SliceData(launches), C.size_t(len(launches)), c.stream, &issued)
	c.launches += uint64(issued)

	return check("cuLaunchKernel", result)
}

// cSequence is a copy of a [Sequence] in C memory, where it may hold pointers to its own parts.
type cSequence struct {
	launches []C.struct_gorun_launch // each points into params
	params   []unsafe.Pointer        // each points into args
	args     []byte
}

// copyToC returns a copy of the sequence, which the caller must free.
func copyToC(s *Sequence) cSequence {
	args := allocateInC[byte](len(s.args))
	copy(args, s.args)

	// One spare entry gives a last launch that has no arguments something to point at.
	params := allocateInC[unsafe.Pointer](len(s.offsets) + 1)
	for i, offset := range s.offsets {
		params[i] = unsafe.Pointer(&args[offset])
	}

	launches := allocateInC[C.struct_gorun_launch](len(s.launches))
	for i, launch := range s.launches {
		launches[i] = C.struct_gorun_launch{
			function: launch.kernel.handle,
			grid:     C.uint(launch.blocks),
			block:    C.uint(launch.threadsPerBlock),
			params:   &params[launch.firstArg],
		}
	}

	return cSequence{launches: launches, params: params, args: args}
}

func (s cSequence) free() {
	C.free(unsafe.Pointer(unsafe.SliceData(s.launches)))
	C.free(unsafe.Pointer(unsafe.SliceData(s.params)))
	C.free(unsafe.Pointer(unsafe.SliceData(s.args)))
}

// allocateInC returns zeroed C memory, which the caller must free.
func allocateInC[T any](count int) []T {
	var element T
	bytes := count * int(unsafe.Sizeof(element))

	memory := C.malloc(C.size_t(bytes)) // cgo's malloc never returns null
	clear(unsafe.Slice((*byte)(memory), bytes))

	return unsafe.Slice((*T)(memory), count)
}

// Graph captures the work that replay issues, and returns a function that issues all of it as one
// CUDA graph. The function is valid until the context is closed.
func (c *Context) Graph(replay Replay) (Replay, error) {
	graph, err := c.capture(replay)
	if err != nil {
		return nil, err
	}
	c.onClose(func() error {
		return check("cuGraphDestroy", C.gorun_cuGraphDestroy(graph))
	})

	var exec C.CUgraphExec
	if err := check("cuGraphInstantiate", C.gorun_cuGraphInstantiateWithFlags(&exec, graph, 0)); err != nil {
		return nil, err
	}
	c.onClose(func() error {
		return check("cuGraphExecDestroy", C.gorun_cuGraphExecDestroy(exec))
	})

	return func() error {
		c.launches++

		return check("cuGraphLaunch", C.gorun_cuGraphLaunch(exec, c.stream))
	}, nil
}

func (c *Context) capture(replay Replay) (C.CUgraph, error) {
	result := C.gorun_cuStreamBeginCapture_v2(c.stream, C.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
	if err := check("cuStreamBeginCapture", result); err != nil {
		return nil, err
	}

	// The capture must end even if the replay fails.
	var graph C.CUgraph
	errReplay := replay()
	errEnd := check("cuStreamEndCapture", C.gorun_cuStreamEndCapture(c.stream, &graph))

	return graph, errors.Join(errReplay, errEnd)
}
