package plugins

import (
	"context"
	"time"
)

// Profiler records what a rank's steps do. Package device gives each rank one; a workload that
// reaches its device in another way may bring its own.
type Profiler interface {
	// Range marks a step for a profiler outside gorun, such as nsys. It runs for every step, untimed.
	Range(name string) (end func())

	// Trace records steps and writes the trace file. It must call step exactly trace.Steps+1 times, since a
	// step may hold a collective. The first call warms the recorder up, and is not recorded.
	Trace(ctx context.Context, trace Trace, step func() error) (warnings []string, err error)
}

// Trace says what one rank is to record.
type Trace struct {
	// Path is the file to write, in the JSON format of PyTorch's profiler.
	Path string
	// Steps is how many steps to record.
	Steps int
	// MaxEvents is the most events to keep.
	MaxEvents int
	// ClockOffset, added to this node's wall clock, gives rank 0's.
	ClockOffset time.Duration
}
