package cuda

import (
	"encoding/binary"
	"fmt"
	"math"
)

const (
	maxThreadsPerBlock = 256
	// structAlignment is that of a C struct that holds a pointer.
	structAlignment = 8
)

// Sequence is a list of kernel launches. It is described once in Go, and then issued from C in a
// single call, because a call from Go to C costs as much as a cheap interposer adds to a launch.
// The zero value is empty.
type Sequence struct {
	launches []launch
	args     []byte // every launch's arguments, each launch's laid out as a C struct
	offsets  []int  // where in args each argument begins
	err      error  // why the sequence cannot be issued
}

type launch struct {
	kernel          Kernel
	blocks          int
	threadsPerBlock int
	firstArg        int // an index into offsets
}

// Launch appends a launch of at least the given number of threads, in one dimension. An argument is
// a [Buffer], a [Pointer], an int (passed as a C int), an int64, a uint64 or a float32. A mistake
// here is reported when the sequence is prepared or issued.
func (s *Sequence) Launch(kernel Kernel, threads int, args ...any) {
	if threads < 1 {
		s.err = fmt.Errorf("a launch of %d threads", threads)

		return
	}

	threadsPerBlock := min(threads, maxThreadsPerBlock)
	s.launches = append(s.launches, launch{
		kernel:          kernel,
		blocks:          (threads + threadsPerBlock - 1) / threadsPerBlock,
		threadsPerBlock: threadsPerBlock,
		firstArg:        len(s.offsets),
	})

	for _, arg := range args {
		s.appendArg(arg)
	}
	s.align()
}

// anyBuffer is a [Buffer] of any element type.
type anyBuffer interface{ address() Pointer }

func (b Buffer[T]) address() Pointer {
	return b.Pointer
}

func (s *Sequence) appendArg(arg any) {
	switch value := arg.(type) {
	case anyBuffer:
		s.append64(uint64(value.address()))
	case Pointer:
		s.append64(uint64(value))
	case uint64:
		s.append64(value)
	case int64:
		s.append64(uint64(value))
	case int:
		if value < math.MinInt32 || value > math.MaxInt32 {
			s.err = fmt.Errorf("kernel argument %d does not fit a C int; pass an int64", value)
		}
		s.append32(uint32(value))
	case float32:
		s.append32(math.Float32bits(value))
	default:
		s.err = fmt.Errorf("a kernel argument cannot be a %T", arg)
	}
}

// align pads the arguments as a C compiler does before a 64-bit field, and at the end of a struct.
func (s *Sequence) align() {
	for len(s.args)%structAlignment != 0 {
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
