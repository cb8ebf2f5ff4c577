package cuda

// #include <stdlib.h>
// #include "binding.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unsafe"
)

const (
	blockSize    = 256
	pointerBytes = 8
)

// Sequence is a list of launches, described once and then issued by C in one call, because a call
// from Go to C costs as much as a cheap interposer adds to a launch. The zero value is empty.
type Sequence struct {
	launches []launch
	args     []byte // every launch's arguments, each laid out as a C struct
	offsets  []int  // where in args each argument begins
	err      error
}

type launch struct {
	kernel      Kernel
	grid, block int
	firstArg    int // index into offsets
}

// Launch appends a launch of at least the given number of threads, in one dimension. An argument is
// a [Buffer], a [Pointer], an int (passed as a C int), an int64, a uint64 or a float32.
func (s *Sequence) Launch(kernel Kernel, threads int, args ...any) {
	if threads < 1 {
		s.err = fmt.Errorf("a launch of %d threads", threads)
		return
	}
	block := min(threads, blockSize)
	s.launches = append(s.launches, launch{kernel, (threads + block - 1) / block, block, len(s.offsets)})
	for _, arg := range args {
		switch value := arg.(type) {
		case interface{ address() Pointer }:
			s.append64(uint64(value.address()))
		case Pointer:
			s.append64(uint64(value))
		case uint64:
			s.append64(value)
		case int64:
			s.append64(uint64(value))
		case int:
			if value != int(int32(value)) {
				s.err = fmt.Errorf("kernel argument %d does not fit a C int; pass an int64", value)
			}
			s.append32(uint32(value))
		case float32:
			s.append32(math.Float32bits(value))
		default:
			s.err = fmt.Errorf("a kernel argument cannot be a %T", arg)
		}
	}
	s.align()
}

func (s *Sequence) align() {
	for len(s.args)%pointerBytes != 0 {
		s.args = append(s.args, 0)
	}
}

func (s *Sequence) append32(value uint32) {
	s.offsets = append(s.offsets, len(s.args))
	s.args = binary.NativeEndian.AppendUint32(s.args, value)
}

func (s *Sequence) append64(value uint64) {
	s.align()
	s.offsets = append(s.offsets, len(s.args))
	s.args = binary.NativeEndian.AppendUint64(s.args, value)
}

// Replay issues prepared work on the current stream. It does not wait for the work.
type Replay func() error

// Prepare copies the sequence into C memory, and returns what issues it launch by launch.
func (c *Context) Prepare(s *Sequence) (Replay, error) {
	if s.err != nil {
		return nil, s.err
	}
	replay, free := c.layOut(s)
	c.onClose(func() error { free(); return nil })
	return replay, nil
}

// Issue issues the sequence once, for launches whose arguments change from step to step.
func (c *Context) Issue(s *Sequence) error {
	if s.err != nil {
		return s.err
	}
	replay, free := c.layOut(s)
	defer free() // the driver has copied the arguments
	return replay()
}

// Launch issues one launch, as [Sequence.Launch] describes it.
func (c *Context) Launch(kernel Kernel, threads int, args ...any) error {
	var s Sequence
	s.Launch(kernel, threads, args...)
	return c.Issue(&s)
}

func (c *Context) layOut(s *Sequence) (_ Replay, free func()) {
	args := cSlice[byte](len(s.args))
	copy(args, s.args)
	params := cSlice[unsafe.Pointer](len(s.offsets) + 1) // one spare, for a last launch without arguments
	for i, offset := range s.offsets {
		params[i] = unsafe.Pointer(&args[offset])
	}
	launches := cSlice[C.struct_gorun_launch](len(s.launches))
	free = func() {
		C.free(unsafe.Pointer(unsafe.SliceData(args)))
		C.free(unsafe.Pointer(unsafe.SliceData(params)))
		C.free(unsafe.Pointer(unsafe.SliceData(launches)))
	}
	for i, l := range s.launches {
		launches[i] = C.struct_gorun_launch{
			function: l.kernel.handle, grid: C.uint(l.grid), block: C.uint(l.block), params: &params[l.firstArg],
		}
	}
	return func() error {
		var issued C.uint64_t
		result := C.gorun_replay(unsafe.SliceData(launches), C.size_t(len(launches)), c.stream, &issued)
		c.launches += uint64(issued)
		return check("cuLaunchKernel", result)
	}, free
}

// cSlice returns zeroed C memory, which the caller frees.
func cSlice[T any](count int) []T {
	var element T
	size := count * int(unsafe.Sizeof(element))
	memory := C.malloc(C.size_t(size)) // cgo's malloc never returns null
	clear(unsafe.Slice((*byte)(memory), size))
	return unsafe.Slice((*T)(memory), count)
}

// Graph captures what replay issues, and returns what issues all of it as one CUDA graph.
func (c *Context) Graph(replay Replay) (Replay, error) {
	if err := check("cuStreamBeginCapture", C.gorun_cuStreamBeginCapture_v2(c.stream, C.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)); err != nil {
		return nil, err
	}
	var graph C.CUgraph
	if err := errors.Join(replay(), check("cuStreamEndCapture", C.gorun_cuStreamEndCapture(c.stream, &graph))); err != nil {
		return nil, err
	}
	c.onClose(func() error { return check("cuGraphDestroy", C.gorun_cuGraphDestroy(graph)) })
	var exec C.CUgraphExec
	if err := check("cuGraphInstantiate", C.gorun_cuGraphInstantiateWithFlags(&exec, graph, 0)); err != nil {
		return nil, err
	}
	c.onClose(func() error { return check("cuGraphExecDestroy", C.gorun_cuGraphExecDestroy(exec)) })
	return func() error {
		c.launches++
		return check("cuGraphLaunch", C.gorun_cuGraphLaunch(exec, c.stream))
	}, nil
}
