// Package cuda binds the CUDA driver API, loaded at run time. The library it finds is NVIDIA's
// libcuda.so.1 or gorun's CPU driver; callers need not know which.
//
// CUDA contexts belong to threads: use a [Context] only from the locked OS thread that opened it.
// The plugin SDK makes every call of a workload on such a thread.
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
	"strings"
	"sync"
	"unsafe"
)

// Error is a failed driver call.
type Error struct {
	Call string
	Code int
}

// Codes that callers tell apart.
const (
	OutOfMemory  = C.CUDA_ERROR_OUT_OF_MEMORY
	StubLibrary  = C.CUDA_ERROR_STUB_LIBRARY
	NoDevice     = C.CUDA_ERROR_NO_DEVICE
	NotSupported = C.CUDA_ERROR_NOT_SUPPORTED
)

func (e *Error) Error() string {
	var name *C.char
	if C.gorun_cuGetErrorName(C.CUresult(e.Code), &name) != C.CUDA_SUCCESS || name == nil {
		return fmt.Sprintf("%s: CUDA error %d", e.Call, e.Code)
	}
	return fmt.Sprintf("%s: %s (%d)", e.Call, C.GoString(name), e.Code)
}

func check(call string, result C.CUresult) error {
	if result == C.CUDA_SUCCESS {
		return nil
	}
	return &Error{Call: call, Code: int(int32(result))} // HAMi returns -1
}

// ErrNoDriver means that no usable libcuda.so.1 could be loaded.
var ErrNoDriver = errors.New("no CUDA driver")

var load = sync.OnceValue(func() error {
	if reason := C.gorun_load(); reason != nil {
		return fmt.Errorf("%w: %s", ErrNoDriver, C.GoString(reason))
	}
	return nil
})

var initialize = sync.OnceValue(func() error {
	if err := load(); err != nil {
		return err
	}
	return check("cuInit", C.gorun_cuInit(0))
})

// Provider returns the path of the library whose code a lookup of the driver function leads to:
// the driver's, or an interposer's.
func Provider(function string) (string, error) {
	if err := load(); err != nil {
		return "", err
	}
	name := C.CString(function)
	defer C.free(unsafe.Pointer(name))
	return C.GoString(C.gorun_provider(name)), nil
}

// TimeCalls passes a span for each driver call from now on to an activity_sink of activity.h, or
// stops if that is nil. Call it from the thread that makes them. It returns the previous sink.
func TimeCalls(sink unsafe.Pointer) (previous unsafe.Pointer) {
	previous, C.gorun_span_sink = unsafe.Pointer(C.gorun_span_sink), C.activity_sink(sink)
	return previous
}

// Version returns the newest CUDA version that the driver supports, such as "13.0".
func Version() (string, error) {
	if err := load(); err != nil {
		return "", err
	}
	var version C.int
	err := check("cuDriverGetVersion", C.gorun_cuDriverGetVersion(&version))
	return fmt.Sprintf("%d.%d", version/1000, version%1000/10), err
}

// Device describes one visible device.
type Device struct {
	Name   string `json:"name"`
	UUID   string `json:"uuid"` // as NVML spells it: GPU-xxxxxxxx-...
	Memory int64  `json:"memory_bytes"`
	// PCIBusID is empty for a device that is on no bus.
	PCIBusID string `json:"pci_bus_id"`
}

// IsCPU reports whether the device is the CPU driver's.
func (d Device) IsCPU() bool { return strings.HasPrefix(d.Name, "gorun CPU") }

// Devices initialises the driver and lists the visible devices by ordinal.
func Devices() ([]Device, error) {
	if err := initialize(); err != nil {
		return nil, err
	}
	var count C.int
	if err := check("cuDeviceGetCount", C.gorun_cuDeviceGetCount(&count)); err != nil {
		return nil, err
	}
	devices := make([]Device, count)
	for i := range devices {
		var err error
		if _, devices[i], err = describe(i); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

func describe(ordinal int) (C.CUdevice, Device, error) {
	var (
		handle C.CUdevice
		name   [256]C.char
		uuid   C.CUuuid
		memory C.size_t
	)
	if err := check("cuDeviceGet", C.gorun_cuDeviceGet(&handle, C.int(ordinal))); err != nil {
		return 0, Device{}, err
	}
	err := errors.Join(
		check("cuDeviceGetName", C.gorun_cuDeviceGetName(&name[0], C.int(len(name)), handle)),
		check("cuDeviceGetUuid", C.gorun_cuDeviceGetUuid_v2(&uuid, handle)),
		check("cuDeviceTotalMem", C.gorun_cuDeviceTotalMem_v2(&memory, handle)))
	var bus [32]C.char
	C.gorun_cuDeviceGetPCIBusId(&bus[0], C.int(len(bus)), handle)
	id := C.GoBytes(unsafe.Pointer(&uuid), 16)
	return handle, Device{
		Name:     C.GoString(&name[0]),
		UUID:     fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		Memory:   int64(memory),
		PCIBusID: C.GoString(&bus[0]),
	}, err
}
