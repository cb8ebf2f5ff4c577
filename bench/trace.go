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

// htaScript has Holistic Trace Analysis compute what `gorun trace summary` does, and times that without its imports.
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

// traceReading measures `gorun trace summary` on TRACE, a gzipped PyTorch trace that is alone in its directory.
func traceReading(device) {
	path := cmp.Or(os.Getenv("TRACE"), kit.Path("../shared/data/traces/trace_diff_control/control.json.gz"))
	if _, err := os.Stat(path); err != nil {
		showAbsent("the trace", "a gzipped trace of PyTorch's in TRACE: "+err.Error())
		return
	}

	showScaling(path)

	python := os.Getenv("HTA_PYTHON")
	if python == "" {
		showAbsent("Holistic Trace Analysis", "a Python that imports hta in HTA_PYTHON")
		return
	}
	besideHTA(path, python)
}

// showScaling checks that time and memory grow no faster than the trace.
func showScaling(path string) {
	const copies, rounds = 10, 7

	dir := tempDir()
	defer os.RemoveAll(dir)

	// Both sizes are written here, so that they are formatted and compressed alike.
	small, large := summaryOf(repeatTrace(path, dir, 1)), summaryOf(repeatTrace(path, dir, copies))
	resetPeakMemory()

	seconds := medians(rounds, small.run, large.run)
	timeRatio := seconds[1] / seconds[0]
	show("ten times the events: time", "%.2f s; once %.3f s; %.1f× %s",
		seconds[1], seconds[0], timeRatio, target("at most 10×", timeRatio <= copies))

	memoryRatio := large.peakMiB() / small.peakMiB()
	show("ten times the events: peak RSS", "%.0f MiB; once %.0f; %.1f× %s",
		large.peakMiB(), small.peakMiB(), memoryRatio, target("at most 10×", memoryRatio <= copies))
}

func besideHTA(path, python string) {
	const rounds = 5

	ours := summaryOf(path)
	hta := &profiledCommand{argv: []string{python, "-c", htaScript, filepath.Dir(path)}}

	seconds := medians(rounds, ours.run, hta.run)
	speedUp := seconds[1] / seconds[0]
	show("trace summary: time", "%.3f s; HTA %.2f; %.1f× faster %s",
		seconds[0], seconds[1], speedUp, target("at least 10×", speedUp >= 10))

	analysis := stats.Median(figures(kit.Output{Stdout: hta.output}, "analysis"))
	show("the same, without Python's start and imports", "HTA %.2f s; %.1f× faster", analysis, analysis/seconds[0])

	memoryRatio := ours.peakMiB() / hta.peakMiB()
	show("trace summary: peak RSS", "%.0f MiB; HTA %.0f; %.2f× %s",
		ours.peakMiB(), hta.peakMiB(), memoryRatio, target("under 0.5×", memoryRatio < 0.5))
}

// resetPeakMemory frees this process's memory and clears its peak, since a child's peak starts from its parent's.
func resetPeakMemory() {
	const resetPeakRSS = "5" // see proc(5)

	debug.FreeOSMemory()
	check(os.WriteFile("/proc/self/clear_refs", []byte(resetPeakRSS), 0))
}

// profiledCommand is a command that keeps the peak memory and the output of its runs.
type profiledCommand struct {
	argv     []string
	peaksMiB []float64
	output   string
}

func summaryOf(trace string) *profiledCommand {
	return &profiledCommand{argv: []string{kit.Gorun(), "trace", "summary", trace}}
}

// run returns the seconds that one run takes.
func (p *profiledCommand) run() float64 {
	command := exec.Command(p.argv[0], p.argv[1:]...)

	began := time.Now()
	output, err := command.CombinedOutput()
	took := time.Since(began)
	if err != nil {
		check(fmt.Errorf("%s: %w\n%s", p.argv[0], err, output))
	}

	peakKiB := command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	p.peaksMiB = append(p.peaksMiB, float64(peakKiB)/1024)
	p.output += string(output)
	return took.Seconds()
}

func (p *profiledCommand) peakMiB() float64 {
	return stats.Median(p.peaksMiB)
}

// repeatTrace writes the trace of a job that ran so many times as long, and returns its path.
func repeatTrace(path, dir string, copies int) string {
	source := must(os.Open(path))
	defer source.Close()

	var trace struct{ TraceEvents []map[string]any }
	check(json.NewDecoder(must(gzip.NewReader(source))).Decode(&trace))

	file := must(os.Create(filepath.Join(dir, fmt.Sprintf("%d.json.gz", copies))))
	compressed := gzip.NewWriter(file)

	separator := `{"traceEvents": [`
	for repetition := range copies {
		for _, event := range trace.TraceEvents {
			encoded := must(json.Marshal(shiftEvent(event, repetition)))
			must(fmt.Fprintf(compressed, "%s%s", separator, encoded))
			separator = ",\n"
		}
	}
	must(fmt.Fprint(compressed, "]}"))

	check(compressed.Close())
	check(file.Close())
	return file.Name()
}

// shiftEvent copies an event into a later repetition, with a time, a correlation id and a step number of its own.
func shiftEvent(event map[string]any, repetition int) map[string]any {
	// What one repetition adds. Each is more than a trace holds.
	const microseconds, correlationIDs, steps = 600e6, 1e8, 1000

	event = maps.Clone(event)
	if timestamp, hasTime := event["ts"].(float64); hasTime {
		event["ts"] = timestamp + microseconds*float64(repetition)
	}

	args, _ := event["args"].(map[string]any)
	if id, hasID := args["correlation"].(float64); hasID {
		args = maps.Clone(args)
		args["correlation"] = id + correlationIDs*float64(repetition)
		event["args"] = args
	}

	if number, isStep := strings.CutPrefix(fmt.Sprint(event["name"]), "ProfilerStep#"); isStep {
		event["name"] = fmt.Sprint("ProfilerStep#", must(strconv.Atoi(number))+steps*repetition)
	}
	return event
}
