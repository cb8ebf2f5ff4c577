// Package tracing records a rank's steps, and writes them in the format of PyTorch's profiler.
//
// There are three sources. CUPTI, or the CPU driver, gives the driver's calls and the device's work.
// It times a call inside the driver, after any interposer has run; so the binding and the
// collectives also time each call from outside. Everything here is for the thread that runs the steps.
package tracing

/*
#cgo CFLAGS: -O2 -D_GNU_SOURCE
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "recorder.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unsafe"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/locate"
)

func toolkitDirs() []string {
	home := cmp.Or(os.Getenv("CUDA_HOME"), "/usr/local/cuda")
	return []string{filepath.Join(home, "lib64"), filepath.Join(home, "extras", "CUPTI", "lib64")}
}

// FindCUPTI loads a CUPTI for a driver of that CUDA version, and returns its path.
func FindCUPTI(driverVersion string) (string, error) {
	sonames := []string{"libcupti.so.13", "libcupti.so.12"}
	if strings.HasPrefix(driverVersion, "12.") { // a CUPTI newer than the driver does not start
		sonames = sonames[1:]
	}
	return locate.Library{
		Name: "CUPTI", Variable: "GORUN_CUPTI_LIB", Sonames: sonames, Dirs: toolkitDirs(),
		InPython: []string{"nvidia/cuda_cupti/lib", "nvidia/cu13/lib"}, Package: "nvidia-cuda-cupti-cu12",
	}.Find(func(path string) error { return failure(C.cupti_load(intern(path))) })
}

func failure(reason *C.char) error {
	if reason == nil {
		return nil
	}
	return errors.New(C.GoString(reason))
}

var (
	interned  = map[string]*C.char{}
	recording bool
	// Work that the host does in the device's place counts down, clear of the driver's correlations.
	hostCorrelation uint32 = math.MaxInt32
)

// intern returns a C string that lasts as long as the process.
func intern(text string) *C.char {
	if interned[text] == nil {
		interned[text] = C.CString(text)
	}
	return interned[text]
}

func add(kind C.uint32_t, name string, start, end int64, correlation, lane uint32) {
	C.recorder_add(&C.struct_activity{
		kind: kind, name: intern(name), start: C.int64_t(start), end: C.int64_t(end), correlation: C.uint32_t(correlation), stream_or_thread: C.uint32_t(lane),
	})
}

// Call makes a call into a library such as NCCL, and gives it a span if steps are being recorded.
func Call(name string, call func() error) error {
	if recording {
		defer func(start int64) { add(C.ACTIVITY_SPAN, name, start, now(), 0, 0) }(now())
	}
	return call()
}

// HostKernel does work on the host that a GPU would do in a kernel, and records it as that kernel's launch and run.
func HostKernel(name string, work func() error) error {
	if !recording {
		return work()
	}
	const firstStream = 1
	defer cuda.TimeCalls(cuda.TimeCalls(nil))
	defer C.record_cpu_driver(true)
	C.record_cpu_driver(false)
	start := now()
	err := work()
	add(C.ACTIVITY_DRIVER_CALL, "cuLaunchKernelEx", start, start, hostCorrelation, 0)
	add(C.ACTIVITY_KERNEL, name, start, now(), hostCorrelation, firstStream)
	hostCorrelation--
	return err
}

func now() int64 { return time.Now().UnixNano() }

// Record calls step once to warm the recorder up, and then records so many more, keeping the earliest events.
func Record(device cuda.Device, steps, maxEvents int, step func() error) (*Recording, error) {
	defer C.recorder_close()
	// The first launches under CUPTI are slow, so they are recorded apart and dropped.
	if _, err := recordSteps(device, 1, 1, step); err != nil {
		return nil, err
	}
	r, err := recordSteps(device, steps, maxEvents, step)
	if err != nil {
		return nil, err
	}
	names := map[*C.char]string{}
	for shelf := range C.int(C.SHELVES) {
		var kept, offered C.size_t
		first := C.recorder_shelf(shelf, &kept, &offered)
		r.Dropped += int(offered - kept)
		for _, a := range unsafe.Slice(first, kept) {
			if _, known := names[a.name]; !known {
				names[a.name] = readable(a.name, kind(a.kind))
			}
			r.events = append(r.events, event{
				kind: kind(a.kind), name: names[a.name], start: int64(a.start), end: int64(a.end),
				bytes: uint64(a.bytes), correlation: uint32(a.correlation), lane: uint32(a.stream_or_thread),
			})
		}
	}
	r.keepEarliest(maxEvents)
	return r, nil
}

func recordSteps(device cuda.Device, steps, capacity int, step func() error) (r *Recording, err error) {
	if !C.recorder_open(C.size_t(capacity)) {
		return nil, fmt.Errorf("no memory for %d events; lower --trace-events", capacity)
	}
	r = &Recording{device: device}
	if device.IsCPU() {
		C.record_cpu_driver(true)
		defer C.record_cpu_driver(false)
	} else {
		version, _ := cuda.Version() // the driver has answered before
		path, errFind := FindCUPTI(version)
		if errFind != nil {
			return nil, errFind
		}
		if err := failure(C.cupti_start()); err != nil {
			return nil, fmt.Errorf("CUPTI (%s) does not start: %w; run under no other profiler, or set GORUN_CUPTI_LIB to one that suits the driver", path, err)
		}
		defer func() {
			var dropped C.size_t
			err = cmp.Or(err, failure(C.cupti_stop(&dropped)))
			r.Dropped = int(dropped)
		}()
	}
	recording = true
	cuda.TimeCalls(C.recorder_add)
	for ; steps > 0 && err == nil; steps-- {
		start := now()
		err = step()
		r.steps = append(r.steps, [2]int64{start, now()})
	}
	cuda.TimeCalls(nil)
	recording = false
	return r, err
}

var abiSuffix = regexp.MustCompile(`(_v\d+|_ptsz)+$`)

func readable(name *C.char, of kind) string {
	text := C.GoString(name)
	if of != kernel {
		return abiSuffix.ReplaceAllString(text, "")
	}
	if strings.HasPrefix(text, "_Z") {
		if plain := C.demangle(name); plain != nil {
			defer C.free(unsafe.Pointer(plain))
			return C.GoString(plain)
		}
	}
	return text
}
