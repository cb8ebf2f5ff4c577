package fit

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
)

// twoProtocols is 10 µs and 50 GB/s up to 2 MiB, then 60 µs and 200 GB/s.
func twoProtocols(size float64) float64 {
	if size <= 2<<20 {
		return 10 + size/50e3
	}

	return 60 + size/200e3
}

// printer writes a run as nccl-tests does, from 16 bytes to 4 GiB. In place takes twice as long.
type printer struct {
	ranks     int
	parts     int    // the size over the bytes in the count column
	columns   string // between the count and the time
	busFactor float64
	time      func(size float64) float64

	device string // the format of a device's line, given its rank
	header string
	timing func(us, algbw, busbw float64) string
	// separator comes between the three pieces in which a row is written, and suffix after the last.
	separator, suffix string
}

// allReduce prints an all-reduce on four ranks, in today's layout.
func allReduce() printer {
	return printer{
		ranks:     4,
		parts:     1,
		columns:   "float     sum      -1",
		busFactor: 1.5,
		time:      twoProtocols,
		device:    "#  Rank  %d Group  0 Pid 10 on node device  0 [0000:19:00] NVIDIA H100\n",
		header:    "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong",
		timing: func(us, algbw, busbw float64) string {
			return fmt.Sprintf(" %8.2f %7.2f %7.2f      0", us, algbw, busbw)
		},
	}
}

// withColumns prints another operation on four ranks.
func withColumns(columns string, busFactor float64) printer {
	p := allReduce()
	p.columns = columns
	p.busFactor = busFactor

	return p
}

func (p printer) String() string {
	log := "# nThread 1 nGpus 1 minBytes 16\n#\n# Using devices\n"
	for rank := range p.ranks {
		log += fmt.Sprintf(p.device, rank)
	}

	return log + p.header + "\n" + p.rows() + "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 50\n"
}

func (p printer) rows() string {
	var rows strings.Builder

	for size := 16; size <= 1<<32; size *= 2 {
		fmt.Fprintf(&rows, "%12d %12d %s", size, size/4/p.parts, p.columns)

		time := p.time(float64(size))
		for _, us := range []float64{time, 2 * time} {
			algbw := gbps(float64(size), us)
			rows.WriteString(p.separator + p.timing(us, algbw, p.busFactor*algbw))
		}

		rows.WriteString(p.suffix + "\n")
	}

	return rows.String()
}

// ncclJSON returns what all_reduce_perf -J writes for two processes of two GPUs.
func ncclJSON() string {
	timing := func(size, us float64) string {
		algbw := gbps(size, us)

		return fmt.Sprintf(`{"time":%f,"alg_bw":%f,"bus_bw":%f,"nwrong":0.000000}`, us, algbw, 1.5*algbw)
	}

	const format = `{"size":%.0f,"count":%.0f,"type":"float","redop":"sum","root":"    -1",` +
		`"out_of_place":%s,"in_place":%s}`

	empty := `{"time":0.000000,"alg_bw":"nan","bus_bw":inf,"nwrong":null}`
	rows := []string{fmt.Sprintf(format, 0.0, 0.0, empty, empty)}

	for size := 16.0; size <= 1<<32; size *= 2 {
		us := twoProtocols(size)
		rows = append(rows, fmt.Sprintf(format, size, size/4, timing(size, us), timing(size, 2*us)))
	}

	return `{"version":3,"args":["./build/all_reduce_perf","-g","2"],"config":{"nthreads":1,"ngpus":2,` +
		`"devices":[{"rank":0,"group":0},{"rank":2,"group":0}]},"results":[` + strings.Join(rows, ",") + "]}"
}

// gorunResult returns a result of `gorun collectives`. In each case's name, N stands for the size.
// The latency is the name's length, and the algorithm bandwidth 1 GB/s.
func gorunResult(names ...string) string {
	var cases []string

	for _, name := range names {
		for size := 1024; size <= 1<<30; size *= 4 {
			us := float64(len(name)) + float64(size)/1e3
			cases = append(cases, fmt.Sprintf(`{"name": %q, "metrics": {"time": {"unit": "us", "median": %g}}}`,
				strings.Replace(name, "N", fmt.Sprint(size), 1), us))
		}
	}

	return `{"workload": "collectives", "world_size": 2, "device": {"kind": "cpu"}, "cases": [` +
		strings.Join(cases, ",") + "]}"
}

func fitText(text string, options Options) (*Fit, error) {
	options.MaxSegments = 3

	return From("log", strings.NewReader(text), options)
}

func mustFit(t *testing.T, text string, options Options) *Fit {
	t.Helper()

	f, err := fitText(text, options)
	if err != nil {
		t.Fatal(err)
	}

	return f
}

// expectModel checks what was measured, and the latency and the bus bandwidth to half a percent.
func expectModel(t *testing.T, f *Fit, op Operation, ranks int, alphaUS, busGBps float64) {
	t.Helper()

	if f.Op != op || f.Ranks != ranks {
		t.Errorf("got %q on %d ranks, want %q on %d", f.Op, f.Ranks, op, ranks)
	}

	if f.BusGBps == nil || !near(f.AlphaUS, alphaUS) || !near(*f.BusGBps, busGBps) {
		segments, _ := json.Marshal(f.Segments)
		t.Errorf("got %s, want %v µs and %v GB/s", segments, alphaUS, busGBps)
	}
}

// expectWarnings checks that the warnings are just these, each by some of its words.
func expectWarnings(t *testing.T, f *Fit, want ...string) {
	t.Helper()

	if len(f.Warnings) != len(want) {
		t.Fatalf("got warnings %q, want %q", f.Warnings, want)
	}

	for i, words := range want {
		if !strings.Contains(f.Warnings[i], words) {
			t.Errorf("got warning %q, want %q", f.Warnings[i], words)
		}
	}
}

func near(got, want float64) bool {
	return math.Abs(got-want) <= 0.005*want
}
