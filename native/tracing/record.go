// Package tracing records a rank's steps, and writes them in the format of PyTorch's profiler.
//
// CUPTI, or the CPU driver in its place, reports the driver's calls and the device's work. It times
// a call inside the driver, after any interposer has run, so it cannot show an interposer's cost.
// Package cuda and the collectives therefore also time each call from outside, as a span. The
// difference between a span and its driver call is the interposer's time.
//
// Call everything here from the thread that runs the steps.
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
	"fmt"
	"math"
	"regexp"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/gorun/gorun/native/cuda"
)

// hostKernelStream is the stream on which a trace shows host kernels: the first that a context makes.
const hostKernelStream = 1

var (
	isRecording bool
	// nextHostCorrelation counts down, so that it stays clear of the CPU driver's numbers, which count up.
	nextHostCorrelation uint32 = math.MaxInt32
	internedStrings            = map[string]*C.char{}
)

// intern returns a C string that lasts as long as the process.
func intern(text string) *C.char {
	if internedStrings[text] == nil {
		internedStrings[text] = C.CString(text)
	}

	return internedStrings[text]
}

// now returns the wall clock in nanoseconds, as activity.h has it.
func now() int64 {
	return time.Now().UnixNano()
}

// add gives an event to the recorder.
func add(e event) {
	C.recorder_add(&C.struct_activity{
		kind:             C.uint32_t(e.kind),
		name:             intern(e.name),
		start:            C.int64_t(e.start),
		end:              C.int64_t(e.end),
		correlation:      C.uint32_t(e.correlation),
		stream_or_thread: C.uint32_t(e.streamOrThread),
	})
}

// Call makes a call into a library such as NCCL, and records it as a span if steps are being recorded.
func Call(name string, call func() error) error {
	if !isRecording {
		return call()
	}

	start := now()
	err := call()
	add(event{kind: span, name: name, start: start, end: now()})

	return err
}

// HostKernel does work on the host that a GPU would do in a kernel. A recording shows that kernel's
// launch and run, and none of the driver calls that the work makes.
func HostKernel(name string, work func() error) error {
	if !isRecording {
		return work()
	}

	spanSink := cuda.TimeCalls(nil)
	C.recorder_follow_cpu_driver(false)

	start := now()
	err := work()
	end := now()

	C.recorder_follow_cpu_driver(true)
	cuda.TimeCalls(spanSink)

	correlation := nextHostCorrelation
	nextHostCorrelation--
	add(event{kind: driverCall, name: "cuLaunchKernelEx", start: start, end: start, correlation: correlation})
	add(event{
		kind:           kernel,
		name:           name,
		start:          start,
		end:            end,
		correlation:    correlation,
		streamOrThread: hostKernelStream,
	})

	return err
}

// Record calls step once to warm up, and then records the given number of steps. If they have more
// than maxEvents events, it keeps the earliest.
func Record(device cuda.Device, steps, maxEvents int, step func() error) (*Recording, error) {
	defer C.recorder_close()

	// The first launches under CUPTI are slow, so one step is recorded separately and discarded.
	if _, err := recordSteps(device, 1, 1, step); err != nil {
		return nil, err
	}

	r, err := recordSteps(device, steps, maxEvents, step)
	if err != nil {
		return nil, err
	}

	r.collectEvents()
	r.keepEarliest(maxEvents)

	return r, nil
}

// recordSteps returns a recording of the steps' times, and leaves their events in the recorder.
func recordSteps(device cuda.Device, steps, capacity int, step func() error) (*Recording, error) {
	if !C.recorder_open(C.size_t(capacity)) {
		return nil, fmt.Errorf("no memory for %d events; lower --trace-events", capacity)
	}
	r := &Recording{device: device}

	if device.IsCPU() {
		C.recorder_follow_cpu_driver(true)
		defer C.recorder_follow_cpu_driver(false)

		return r, r.runSteps(steps, step)
	}

	if err := startCUPTI(); err != nil {
		return nil, err
	}
	errSteps := r.runSteps(steps, step)
	dropped, errStop := stopCUPTI()
	r.Dropped = dropped

	return r, cmp.Or(errSteps, errStop)
}

// runSteps runs and times the steps, with spans being recorded.
func (r *Recording) runSteps(count int, step func() error) error {
	isRecording = true
	cuda.TimeCalls(C.recorder_add)
	defer func() {
		cuda.TimeCalls(nil)
		isRecording = false
	}()

	for range count {
		start := now()
		if err := step(); err != nil {
			return err
		}
		r.steps = append(r.steps, interval{start: start, end: now()})
	}

	return nil
}

// collectEvents copies the recorder's events into the recording.
func (r *Recording) collectEvents() {
	names := map[*C.char]string{}

	for buffer := range C.int(C.RECORDER_BUFFER_COUNT) {
		var kept, dropped C.size_t
		first := C.recorder_events(buffer, &kept, &dropped)
		r.Dropped += int(dropped)

		for _, activity := range unsafe.Slice(first, kept) {
			if _, known := names[activity.name]; !known {
				names[activity.name] = readableName(activity.name, kind(activity.kind))
			}

			r.events = append(r.events, event{
				kind:           kind(activity.kind),
				name:           names[activity.name],
				start:          int64(activity.start),
				end:            int64(activity.end),
				bytes:          uint64(activity.bytes),
				correlation:    uint32(activity.correlation),
				streamOrThread: uint32(activity.stream_or_thread),
			})
		}
	}
}

var abiSuffix = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(_v\d+|_ptsz)+$`)
})

// readableName demangles a kernel's name, and takes a suffix such as _v2 off any other.
func readableName(name *C.char, of kind) string {
	text := C.GoString(name)
	if of != kernel {
		return abiSuffix().ReplaceAllString(text, "")
	}

	isMangled := strings.HasPrefix(text, "_Z")
	if !isMangled {
		return text
	}

	demangled := C.recorder_demangle(name)
	if demangled == nil {
		return text
	}
	defer C.free(unsafe.Pointer(demangled))

	return C.GoString(demangled)
}
