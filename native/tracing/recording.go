package tracing

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/gorun/gorun/native/cuda"
)

// kind follows activity.h.
type kind int

const (
	span kind = iota
	driverCall
	runtimeCall
	kernel
	memoryCopy
	memoryFill
)

var categories = [...]string{"cpu_op", "cuda_driver", "cuda_runtime", "kernel", "gpu_memcpy", "gpu_memset"}

type event struct {
	kind              kind
	name              string
	start, end        int64
	bytes             uint64
	correlation, lane uint32
}

func (e event) onDevice() bool { return e.kind >= kernel }

// Recording is one rank's steps.
type Recording struct {
	// Dropped counts the events that there was no room for.
	Dropped int

	device cuda.Device
	steps  [][2]int64
	events []event
}

// keepEarliest cuts the recording at one moment of the host's, and keeps the work launched before
// it. A call is thus never parted from its span or its kernel, which would look like idle time.
func (r *Recording) keepEarliest(limit int) {
	launched := map[uint32]int64{}
	for _, e := range r.events {
		if e.kind == driverCall || e.kind == runtimeCall {
			launched[e.correlation] = e.start
		}
	}
	issued := func(e event) int64 {
		if at, known := launched[e.correlation]; known && e.onDevice() {
			return at
		}
		return e.start
	}
	slices.SortStableFunc(r.events, func(a, b event) int { return cmp.Or(cmp.Compare(issued(a), issued(b)), cmp.Compare(a.kind, b.kind)) })
	cut := int64(math.MaxInt64)
	if len(r.events) > limit {
		kept := limit
		for kept > 0 && r.events[kept].kind != span {
			kept--
		}
		kept = cmp.Or(kept, limit) // one graph's kernels may be more than all the room
		cut, r.Dropped, r.events = issued(r.events[kept]), r.Dropped+len(r.events)-kept, r.events[:kept]
	}
	r.steps = slices.DeleteFunc(r.steps, func(step [2]int64) bool { return step[0] >= cut })
	for i := range r.steps {
		r.steps[i][1] = min(r.steps[i][1], cut)
	}
}

// Place is whose recording it is.
type Place struct {
	Rank, WorldSize, DeviceOrdinal, RanksPerGPU int
	// ClockOffset, added to this node's wall clock, gives rank 0's.
	ClockOffset time.Duration
}

// Times count from a base so that they keep their nanoseconds as floats. All ranks must choose the
// same one, so it is a multiple of this, as in PyTorch's own traces.
const baseEvery = 7_889_238 * int64(time.Second)

// Write writes the recording as PyTorch's profiler would.
func (r *Recording) Write(w io.Writer, place Place) error {
	base := (now() + int64(place.ClockOffset)) / baseEvery * baseEvery
	micros := func(ns int64) string { return fmt.Sprintf("%d.%03d", ns/1000, ns%1000) }
	at := func(ns int64) string { return micros(max(0, ns+int64(place.ClockOffset)-base)) }
	quoted := map[string][]byte{}
	quote := func(text string) []byte {
		if quoted[text] == nil {
			quoted[text], _ = json.Marshal(text) // a string always encodes
		}
		return quoted[text]
	}
	pid, gpu, out := os.Getpid(), place.DeviceOrdinal, bufio.NewWriter(w)
	// HTA finds the rank only if a space follows its key.
	fmt.Fprintf(out, `{"schemaVersion": 1, "distributedInfo": {"rank": %d, "world_size": %d},
"deviceProperties": [{"id": %d, "name": %s, "totalGlobalMem": %d}],
"gorun": {"device": %q, "ranks_per_gpu": %d, "dropped_events": %d},
"displayTimeUnit": "ms", "baseTimeNanoseconds": %d,
"traceEvents": [
{"ph":"M","name":"process_name","pid":%d,"tid":0,"args":{"name":"rank %[1]d"}},
{"ph":"M","name":"process_name","pid":%[3]d,"tid":0,"args":{"name":%[4]s}}`,
		place.Rank, place.WorldSize, gpu, quote(r.device.Name), r.device.Memory, map[bool]string{true: "cpu", false: "cuda"}[r.device.IsCPU()], place.RanksPerGPU, r.Dropped, base, pid)
	slice := func(category, name string, pid int, tid uint32, start, end int64, args string) {
		fmt.Fprintf(out, `,
{"ph":"X","cat":"%s","name":%s,"pid":%d,"tid":%d,"ts":%s,"dur":%s,"args":{%s}}`, category, quote(name), pid, tid, at(start), micros(max(0, end-start)), args)
	}
	for i, step := range r.steps {
		slice("user_annotation", fmt.Sprint("ProfilerStep#", i+1), pid, uint32(pid), step[0], step[1], "")
	}
	for _, e := range r.events {
		args := fmt.Sprintf(`"correlation":%d`, e.correlation)
		if e.bytes != 0 {
			args += fmt.Sprintf(`,"bytes":%d,"memory bandwidth (GB/s)":%.3f`, e.bytes, float64(e.bytes)/float64(max(1, e.end-e.start)))
		}
		switch {
		case e.kind == span:
			slice(categories[span], "gorun::"+e.name, pid, uint32(pid), e.start, e.end, "")
		case e.onDevice():
			slice(categories[e.kind], e.name, gpu, e.lane, e.start, e.end, fmt.Sprintf(`"device":%d,"stream":%d,%s`, gpu, e.lane, args))
		default:
			slice(categories[e.kind], e.name, pid, cmp.Or(e.lane, uint32(pid)), e.start, e.end, args)
		}
	}
	fmt.Fprintln(out, "\n]}")
	return out.Flush()
}
