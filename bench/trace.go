package main

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/tests/kit"
)

// htaScript has Holistic Trace Analysis work out what `gorun trace summary` does, and time that apart from its imports.
const htaScript = `
import sys, time
from hta.trace_analysis import TraceAnalysis
began = time.monotonic()
a = TraceAnalysis(trace_dir=sys.argv[1])
ranks = a.t.get_ranks()
a.get_temporal_breakdown(visualize=False)
a.get_gpu_kernel_breakdown(visualize=False)
a.get_comm_comp_overlap(visualize=False)
a.get_idle_time_breakdown(ranks=ranks, visualize=False)
a.get_cuda_kernel_launch_stats(ranks=ranks, visualize=False)
print(f"analysis={time.monotonic() - began}")
`

// footprint is a command, and what its runs took.
type footprint struct {
	argv     []string
	peaksMiB []float64
	outputs  string
}

// run returns the seconds of one run.
func (f *footprint) run() float64 {
	command := exec.Command(f.argv[0], f.argv[1:]...)
	began := time.Now()
	output, err := command.CombinedOutput()
	took := time.Since(began).Seconds()
	if err != nil {
		fatal(fmt.Errorf("%s: %w\n%s", f.argv[0], err, output))
	}
	f.peaksMiB, f.outputs = append(f.peaksMiB, float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024), f.outputs+string(output)
	return took
}

func (f *footprint) peakMiB() float64 { return stats.Median(f.peaksMiB) }

// traceReading needs TRACE, a gzipped trace of PyTorch's alone in its directory, and for the peer HTA_PYTHON, a Python that imports hta.
func traceReading(string) {
	const copies = 10
	path := cmp.Or(os.Getenv("TRACE"), kit.Path("../shared/data/traces/trace_diff_control/control.json.gz"))
	if _, err := os.Stat(path); err != nil {
		show("skipped", "it needs TRACE, a gzipped trace of PyTorch's: %v", err)
		return
	}
	dir := must(os.MkdirTemp("", "gorun-bench-"))
	defer os.RemoveAll(dir)
	// Both sizes are written here, so that they are spelt and compressed alike.
	summary := func(path string) *footprint { return &footprint{argv: []string{kit.Gorun(), "trace", "summary", path}} }
	ours, small, large := summary(path), summary(repeatTrace(path, dir, 1)), summary(repeatTrace(path, dir, copies))
	// A child's peak memory starts from its parent's, so ours is given back and forgotten.
	debug.FreeOSMemory()
	must(0, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))

	seconds := race(7, small.run, large.run)
	show("ten times the events: time", "%.2f s; once %.3f s; %.1f× %s", seconds[1], seconds[0], seconds[1]/seconds[0], against("at most 10×", seconds[1] <= copies*seconds[0]))
	show("ten times the events: peak RSS", "%.0f MiB; once %.0f; %.1f× %s", large.peakMiB(), small.peakMiB(), large.peakMiB()/small.peakMiB(),
		against("at most 10×", large.peakMiB() <= copies*small.peakMiB()))
	if os.Getenv("HTA_PYTHON") == "" {
		show("beside HTA: skipped", "it needs HTA_PYTHON, a Python that imports hta")
		return
	}
	hta := &footprint{argv: []string{os.Getenv("HTA_PYTHON"), "-c", htaScript, filepath.Dir(path)}}
	seconds = race(5, ours.run, hta.run)
	analysis := stats.Median(figures(kit.Output{Stdout: hta.outputs}, "analysis"))
	show("trace summary: time", "%.3f s; HTA %.2f; %.1f× faster %s", seconds[0], seconds[1], seconds[1]/seconds[0], against("at least 10×", seconds[1] >= 10*seconds[0]))
	show("the same, without Python's start and imports", "HTA %.2f s; %.1f× faster", analysis, analysis/seconds[0])
	show("trace summary: peak RSS", "%.0f MiB; HTA %.0f; %.2f× %s", ours.peakMiB(), hta.peakMiB(), ours.peakMiB()/hta.peakMiB(), against("under 0.5×", ours.peakMiB() < hta.peakMiB()/2))
}

// repeatTrace writes the trace of a job that ran so many times as long.
func repeatTrace(path, dir string, copies int) (repeated string) {
	source := must(os.Open(path))
	defer source.Close()
	var trace struct{ TraceEvents []map[string]any }
	must(0, json.NewDecoder(must(gzip.NewReader(source))).Decode(&trace))

	repeated = filepath.Join(dir, fmt.Sprintf("%d.json.gz", copies))
	file := must(os.Create(repeated))
	packer := gzip.NewWriter(file)
	separator := `{"traceEvents": [`
	for round := range copies {
		for _, event := range trace.TraceEvents {
			must(fmt.Fprintf(packer, "%s%s", separator, must(json.Marshal(later(event, round)))))
			separator = ",\n"
		}
	}
	must(fmt.Fprint(packer, "]}"))
	must(0, cmp.Or(packer.Close(), file.Close()))
	return repeated
}

// later moves an event to a later round, with a time, a correlation id and a step number of its own.
func later(event map[string]any, round int) map[string]any {
	const microseconds, ids, steps = 600e6, 1e8, 1000
	event = maps.Clone(event)
	if ts, has := event["ts"].(float64); has {
		event["ts"] = ts + microseconds*float64(round)
	}
	if args, _ := event["args"].(map[string]any); args["correlation"] != nil {
		args = maps.Clone(args)
		args["correlation"], event["args"] = args["correlation"].(float64)+ids*float64(round), args
	}
	if number, isStep := strings.CutPrefix(fmt.Sprint(event["name"]), "ProfilerStep#"); isStep {
		event["name"] = fmt.Sprint("ProfilerStep#", must(strconv.Atoi(number))+steps*round)
	}
	return event
}
