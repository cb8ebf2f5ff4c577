package job

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gorun/gorun/internal/job/pyhook"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

const (
	// The first step is slow, and the profiler warms up in the second.
	defaultTraceStart    = 2
	defaultTraceSteps    = 3
	defaultTraceDuration = 5 * time.Second

	maxTraceStart = 1_000_000_000
)

// TraceWindow says which part of a PyTorch program to record. A step ends when its optimizer steps.
type TraceWindow struct {
	Dir   string // empty for no trace
	Start TraceStart
	// At most one length is set.
	Steps    int
	Duration time.Duration
}

// TraceStart is what comes before the window: a number of steps, or a time. The zero value is the default.
type TraceStart struct {
	Steps int
	Time  time.Duration
}

// ParseTraceStart reads --trace-start.
func ParseTraceStart(text string) (TraceStart, error) {
	if _, err := units.ParseInt(text); err == nil {
		steps, err := units.IntBetween(1, maxTraceStart)(text)

		return TraceStart{Steps: steps}, err
	}

	span, err := units.ParseSpan(text)
	if err != nil {
		return TraceStart{}, fmt.Errorf("%.40q is neither a number of steps nor a duration such as 30s", text)
	}

	return TraceStart{Time: span}, nil
}

// hookWindow is a window as gorun_hooks/trace.py reads it. With both lengths, it records Seconds from the start of the
// program's work, and drops them for Steps if the program turns out to have an optimizer.
type hookWindow struct {
	Dir          string  `json:"dir"`
	StartStep    *int    `json:"start_step"`
	StartSeconds float64 `json:"start_seconds"`
	Steps        int     `json:"steps"`
	Seconds      float64 `json:"seconds"`
}

// withDefaults completes the window in the unit that the user has begun with.
func (w TraceWindow) withDefaults() hookWindow {
	window := hookWindow{
		Dir:          w.Dir,
		StartSeconds: w.Start.Time.Seconds(),
		Steps:        w.Steps,
		Seconds:      w.Duration.Seconds(),
	}

	if w.Steps == 0 && w.Duration == 0 {
		if w.Start.Time == 0 {
			window.Steps = defaultTraceSteps
		}

		if w.Start.Steps == 0 {
			window.Seconds = defaultTraceDuration.Seconds()
		}
	}

	if w.Start.Steps != 0 || (window.Steps != 0 && w.Start.Time == 0) {
		window.StartStep = new(cmp.Or(w.Start.Steps, defaultTraceStart))
	}

	return window
}

// withTrace has each rank's Python run PyTorch's profiler.
func withTrace(_ context.Context, in planInput) (contribution, error) {
	if in.program == nil || in.program.Trace.Dir == "" {
		return contribution{}, nil
	}

	encoded, err := json.Marshal(in.program.Trace.withDefaults())
	if err != nil {
		return contribution{}, err
	}

	return contribution{env: []string{pyhook.TraceVariable + "=" + string(encoded)}}, nil
}

// reportTraces says which of this node's ranks have written a trace.
func (n *Node) reportTraces(dir string, ranks []launcher.Spec) {
	var traced, untraced []int

	for _, spec := range ranks {
		if _, err := os.Stat(filepath.Join(dir, fmt.Sprintf("rank-%d.json", spec.Rank))); err == nil {
			traced = append(traced, spec.Rank)
		} else {
			untraced = append(untraced, spec.Rank)
		}
	}

	if len(traced) > 0 {
		n.Say(fmt.Sprintf("traced %s; see `gorun trace summary %s`, or open a file in Perfetto",
			rendezvous.NameRanks(traced), launcher.Quote(dir)))
	}

	if len(untraced) > 0 {
		n.Log.Warn(rendezvous.NameRanks(untraced) + " wrote no trace. --trace needs a PyTorch program that reaches " +
			"the window; for one without an optimizer, give --trace-start and --trace-duration as times")
	}
}
