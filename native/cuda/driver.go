// Package cuda binds the CUDA driver API, which it loads at run time. The library that it finds is
// NVIDIA's libcuda.so.1 or gorun's CPU driver, and callers need not know which.
//
// A typical use has four steps:
//
//  1. [Open] a device. Its [Context] owns everything that is made through it.
//  2. Load kernels with [Context.Kernels], and allocate buffers with [Alloc].
//  3. Describe launches in a [Sequence], and turn that into a [Replay] with [Context.Prepare].
//  4. Call the Replay to queue the launches, and [Context.Synchronize] to wait for them.
//
// A CUDA context belongs to a thread, so use a Context only from the locked OS thread that opened
// it. The plugin SDK makes every call of a workload on such a thread.
package cuda

/*
#cgo CFLAGS: -O2 -D_GNU_SOURCE
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "binding.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"
)

// Error is a failed driver call.
type Error struct {
	Call string // the function's name
	Code int    // its CUresult
}

// The values of [Error.Code] that callers tell apart.
const (
	OutOfMemory  = C.CUDA_ERROR_OUT_OF_MEMORY
	StubLibrary  = C.CUDA_ERROR_STUB_LIBRARY
	NoDevice     = C.CUDA_ERROR_NO_DEVICE
	NotSupported = C.CUDA_ERROR_NOT_SUPPORTED
)

func (e *Error) Error() string {
	var name *C.char
	result := C.gorun_cuGetErrorName(C.CUresult(e.Code), &name)
	if result != C.CUDA_SUCCESS || name == nil {
		return fmt.Sprintf("%s: CUDA error %d", e.Call, e.Code)
	}

	return fmt.Sprintf("%s: %s (%d)", e.Call, C.GoString(name), e.Code)
}

// check turns a driver call's result into an error.
func check(call string, result C.CUresult) error {
	if result == C.CUDA_SUCCESS {
		return nil
	}

	return &Error{Call: call, Code: int(int32(result))} // signed, because HAMi returns -1
}

// ErrNoDriver means that no usable libcuda.so.1 could be loaded.
var ErrNoDriver = errors.New("no CUDA driver")

// load loads the driver, once.
var load = sync.OnceValue(func() error {
	if reason := C.gorun_load(); reason != nil {
		return fmt.Errorf("%w: %s", ErrNoDriver, C.GoString(reason))
	}

	return nil
})

// initialize loads the driver and calls cuInit, once.
var initialize = sync.OnceValue(func() error {
	if err := load(); err != nil {
		return err
	}

	return check("cuInit", C.gorun_cuInit(0))
})

// Provider returns the path of the library that a lookup of a driver function leads to. That is an
// interposer's if one hooks the function, and otherwise the driver's.
func Provider(function string) (string, error) {
	if err := load(); err != nil {
		return "", err
	}

	name := C.CString(function)
	defer C.free(unsafe.Pointer(name))

	return C.GoString(C.gorun_provider(name)), nil
}

// TimeCalls reports each later driver call to sink, which is an activity_sink of activity.h. A nil
// sink stops the reports. It returns the previous sink. Call it from the thread that makes the calls.
func TimeCalls(sink unsafe.Pointer) (previous unsafe.Pointer) {
	previous = unsafe.Pointer(C.gorun_span_sink)
	C.gorun_span_sink = C.activity_sink(sink)

	return previous
}

// Version returns the newest CUDA version that the driver supports, such as "13.0".
func Version() (string, error) {
	if err := load(); err != nil {
		return "", err
	}

	var version C.int // 1000 × major + 10 × minor
	err := check("cuDriverGetVersion", C.gorun_cuDriverGetVersion(&version))

	return fmt.Sprintf("%d.%d", version/1000, version%1000/10), err
}
