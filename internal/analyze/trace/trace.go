// Package trace says where the time goes in traces of PyTorch's format, which gorun writes too.
//
// The temporal, overlap, idle and kernel-type figures follow the definitions of Holistic Trace Analysis (HTA).
// A file is streamed into compact events, which are reduced to one [Rank] and let go, so a job of many
// ranks needs little more memory than its largest files.
package trace

import "math"

// Options say how traces are read.
type Options struct {
	// RoundUS rounds starts up and ends down to whole microseconds, and lets a gap be negative, as HTA does.
	RoundUS      bool
	KeepLastStep bool
	// Ranks limits the result to these, unless it is empty.
	Ranks []int
	// Top is how many kernels or changes a result lists.
	Top      int
	Timeline bool
}

// recording is one rank's file. Its times are nanoseconds after base.
type recording struct {
	rank, worldSize int
	hasRank         bool
	base            int64
	own             *ownHeader // nil unless gorun wrote the file

	names   []name
	streams []streamID
	host    []hostEvent
	gpu     []gpuEvent
	steps   []step
	// unusable counts the events left out for a time that cannot be true.
	unusable int
}

// ownHeader is the "gorun" object of a file.
type ownHeader struct {
	Device        string `json:"device"`
	DroppedEvents int64  `json:"dropped_events"`
	RanksPerGPU   int    `json:"ranks_per_gpu"`
}

type streamID struct{ device, stream int64 }

type hostEvent struct {
	span
	correlation  int64
	name, thread int32
	// inDriver marks a call of the runtime or the driver, as the profiler timed it.
	inDriver bool
}

type gpuEvent struct {
	span
	launch             span // of the call that asked for it, if launched
	correlation, bytes int64
	name, stream       int32
	class              Class
	launched           bool
	// isWork tells kernels, copies and memsets from the markers of synchronisation.
	isWork bool
}

type step struct {
	span
	name   int32
	thread int32
	// partial says that the recording stopped inside it, and the span ends there.
	partial bool
}

func micros(nanoseconds int64) float64 { return float64(nanoseconds) / 1e3 }

// percent rounds to two decimals, and is 0 of nothing.
func percent[T int64 | float64](part, whole T) float64 {
	if whole <= 0 {
		return 0
	}
	return math.Round(1e4*float64(part)/float64(whole)) / 100
}
