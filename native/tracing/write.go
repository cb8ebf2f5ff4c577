package tracing

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
)

// Place says where in the job a recording was made.
type Place struct {
	Rank          int
	WorldSize     int
	DeviceOrdinal int
	RanksPerGPU   int
	// ClockOffset, added to this node's wall clock, gives rank 0's.
	ClockOffset time.Duration
}

// A trace's times count from a base, so that they keep their nanoseconds when read as floats. All
// ranks must choose the same base, so it is a multiple of this period, as in PyTorch's own traces.
const basePeriod = 7_889_238 * int64(time.Second)

// categories are PyTorch's names for the kinds of event.
var categories = [...]string{
	span:        "cpu_op",
	driverCall:  "cuda_driver",
	runtimeCall: "cuda_runtime",
	kernel:      "kernel",
	memoryCopy:  "gpu_memcpy",
	memoryFill:  "gpu_memset",
}

// Write writes the recording as PyTorch's profiler would, in Chrome's trace format.
func (r *Recording) Write(w io.Writer, place Place) error {
	trace := &traceWriter{
		out:    bufio.NewWriter(w),
		place:  place,
		pid:    os.Getpid(),
		base:   (now() + int64(place.ClockOffset)) / basePeriod * basePeriod,
		quoted: map[string][]byte{},
	}

	trace.writeHeader(r)
	for i, step := range r.steps {
		trace.writeSlice("user_annotation", fmt.Sprint("ProfilerStep#", i+1), trace.stepTrack(), step, "")
	}
	for _, e := range r.events {
		trace.writeEvent(e)
	}
	fmt.Fprintln(trace.out, "\n]}")

	return trace.out.Flush()
}

// traceWriter formats the JSON itself. Tools depend on its spacing, and a trace has up to millions
// of events. Any error of the output shows when it is flushed.
type traceWriter struct {
	out    *bufio.Writer
	place  Place
	pid    int
	base   int64             // nanoseconds, by rank 0's clock
	quoted map[string][]byte // a cache of names as JSON strings
}

// A track is a row of the timeline: a thread of a process, or a stream of a device.
type track struct {
	pid int
	tid uint32
}

// stepTrack is that of the thread that runs the steps.
func (t *traceWriter) stepTrack() track {
	return track{pid: t.pid, tid: uint32(t.pid)}
}

func (t *traceWriter) quote(text string) []byte {
	if t.quoted[text] == nil {
		t.quoted[text], _ = json.Marshal(text) // a string always encodes
	}

	return t.quoted[text]
}

// writeHeader writes all that comes before the first timed event.
func (t *traceWriter) writeHeader(r *Recording) {
	line := func(format string, args ...any) { fmt.Fprintf(t.out, format+"\n", args...) }

	deviceKind := "cuda"
	if r.device.IsCPU() {
		deviceKind = "cpu"
	}
	deviceName := t.quote(r.device.Name)
	place := t.place

	// Holistic Trace Analysis finds the rank only if a space follows its key.
	line(`{"schemaVersion": 1, "distributedInfo": {"rank": %d, "world_size": %d},`, place.Rank, place.WorldSize)
	line(`"deviceProperties": [{"id": %d, "name": %s, "totalGlobalMem": %d}],`,
		place.DeviceOrdinal, deviceName, r.device.Memory)
	line(`"gorun": {"device": %q, "ranks_per_gpu": %d, "dropped_events": %d},`,
		deviceKind, place.RanksPerGPU, r.Dropped)
	if os.Getenv("GORUN_PREDICT_SOCKET") != "" {
		line(`"gorun_predicted": true,`)
	}
	line(`"displayTimeUnit": "ms", "baseTimeNanoseconds": %d,`, t.base)
	line(`"traceEvents": [`)

	const processName = `{"ph":"M","name":"process_name","pid":%d,"tid":0,"args":{"name":%s}}`
	line(processName+",", t.pid, t.quote(fmt.Sprint("rank ", place.Rank)))
	fmt.Fprintf(t.out, processName, place.DeviceOrdinal, deviceName)
}

func (t *traceWriter) writeEvent(e event) {
	category := categories[e.kind]
	when := interval{start: e.start, end: e.end}

	if e.kind == span {
		t.writeSlice(category, "gorun::"+e.name, t.stepTrack(), when, "")

		return
	}

	args := fmt.Sprintf(`"correlation":%d`, e.correlation)
	if e.bytes != 0 {
		bytesPerNanosecond := float64(e.bytes) / float64(max(1, e.end-e.start))
		args += fmt.Sprintf(`,"bytes":%d,"memory bandwidth (GB/s)":%.3f`, e.bytes, bytesPerNanosecond)
	}

	where := track{pid: t.pid, tid: cmp.Or(e.streamOrThread, t.stepTrack().tid)}
	if e.isDeviceWork() {
		where = track{pid: t.place.DeviceOrdinal, tid: e.streamOrThread}
		args = fmt.Sprintf(`"device":%d,"stream":%d,%s`, where.pid, where.tid, args)
	}

	t.writeSlice(category, e.name, where, when, args)
}

// writeSlice writes an event that has a duration. args is the inside of a JSON object.
func (t *traceWriter) writeSlice(category, name string, where track, when interval, args string) {
	start := max(0, when.start+int64(t.place.ClockOffset)-t.base)
	duration := max(0, when.end-when.start)

	fmt.Fprintf(t.out, ",\n"+`{"ph":"X","cat":"%s","name":%s,"pid":%d,"tid":%d,"ts":%s,"dur":%s,"args":{%s}}`,
		category, t.quote(name), where.pid, where.tid, microseconds(start), microseconds(duration), args)
}

func microseconds(nanoseconds int64) string {
	return fmt.Sprintf("%d.%03d", nanoseconds/1000, nanoseconds%1000)
}
