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
	// Trace calls step once unrecorded, to warm the recorder up, and then once for each of the
	// trace's steps; and writes the file. All ranks must run that many, since steps may meet.
	Trace(ctx context.Context, trace Trace, step func() error) (warnings []string, err error)
}

// Trace says what one rank is to record.
type Trace struct {
	// Path is the file to write, in the JSON format of PyTorch's profiler.
	Path      string
	Steps     int
	MaxEvents int
	// ClockOffset, added to this node's wall clock, gives rank 0's.
	ClockOffset time.Duration
}
