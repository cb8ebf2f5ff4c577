// Package hostcopy moves data between a GPU and pageable host memory at about the link's speed. It
// is the Go side of the engine with which the `optimized` interposer swaps; see engine.h.
package hostcopy

/*
#cgo CFLAGS: -O2 -D_GNU_SOURCE
#include "engine.h"
*/
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/gorun/gorun/native/cuda"
)

// The interposer's settings, for each direction.
const (
	DefaultBlockBytes   = C.HOSTCOPY_DEFAULT_BLOCK_BYTES
	DefaultWindowBlocks = C.HOSTCOPY_DEFAULT_WINDOW_BLOCKS
)

const wordBytes = 4

// Threads are the workers of each direction. An engine that is used in one direction needs none for the other.
type Threads struct {
	ToDevice int
	ToHost   int
}

// DefaultThreads divides so many CPUs between the two directions.
func DefaultThreads(cpus int) Threads {
	threads := C.hostcopy_default_threads(C.int(cpus))

	return Threads{ToDevice: int(threads.to_device), ToHost: int(threads.to_host)}
}

// Options size an engine.
type Options struct {
	BlockBytes   int // whole pages
	WindowBlocks int
	Threads      Threads
}

// Transfer is one copy. Its host side begins at a page, and is whole pages.
type Transfer struct {
	ToDevice bool
	Pinned   bool // the host side is, and so needs no window
	Device   cuda.Buffer[uint32]
	Host     cuda.Host[uint32]
}

// Engine copies in one direction at a time. One goroutine at a time may use it, on a locked thread
// where its context is current.
type Engine struct {
	engine *C.struct_hostcopy
}

// Open makes an engine in the current context.
func Open(options Options) (*Engine, error) {
	settings := C.struct_hostcopy_options{
		block_bytes:   C.size_t(options.BlockBytes),
		window_blocks: C.int(options.WindowBlocks),
		threads: C.struct_hostcopy_threads{
			to_device: C.int(options.Threads.ToDevice),
			to_host:   C.int(options.Threads.ToHost),
		},
	}

	var engine *C.struct_hostcopy
	result := C.hostcopy_open((*C.struct_cuda_driver)(cuda.Functions()), settings, &engine)

	return &Engine{engine: engine}, check("starting the copy engine", result)
}

// Close frees an engine that has finished.
func (e *Engine) Close() error {
	const hasContext = true
	C.hostcopy_close(e.engine, hasContext)

	return nil
}

// UseContext makes the engine's context current on this thread.
func (e *Engine) UseContext() error {
	return check("cuCtxSetCurrent", C.hostcopy_use_context(e.engine))
}

// Submit starts a transfer, and returns once its last block is under way. Transfers finish in order.
func (e *Engine) Submit(transfer Transfer) error {
	host := transfer.Host[:transfer.Device.Len:len(transfer.Host)] // panics if it is too short

	return check("copying", C.hostcopy_submit(e.engine, C.struct_hostcopy_transfer{
		to_device: C.bool(transfer.ToDevice),
		is_pinned: C.bool(transfer.Pinned),
		device:    C.CUdeviceptr(transfer.Device.Pointer),
		host:      unsafe.Pointer(unsafe.SliceData(host)),
		bytes:     C.size_t(wordBytes * len(host)),
	}))
}

// Finish waits for every transfer.
func (e *Engine) Finish() error {
	return check("copying", C.hostcopy_finish(e.engine))
}

// Unfinished returns how many of the blocks that were submitted last are still under way.
func (e *Engine) Unfinished() int {
	return int(C.hostcopy_submitted_blocks(e.engine) - C.hostcopy_finished_blocks(e.engine))
}

func check(action string, result C.CUresult) error {
	if result != C.CUDA_SUCCESS {
		return fmt.Errorf("%s: CUDA error %d", action, result)
	}

	return nil
}
