// Package trace says where the time goes in traces of PyTorch's format, which gorun writes too.
//
// Each file goes through three steps:
//
//  1. It is streamed into a recording of compact events (decompress.go, scanner.go, decode.go).
//  2. The events are sorted, joined to their launches and trimmed to whole steps (steps.go, nesting.go).
//  3. The recording is reduced to one [Rank] of figures (rank.go) and released, so a job of many ranks needs
//     little more memory than its largest files.
//
// [Summarise] then compares a job's ranks and gives a diagnosis, and [Compare] compares two jobs.
//
// The temporal, overlap, idle and kernel-type figures follow the definitions of Holistic Trace Analysis (HTA).
// Times are whole nanoseconds inside the package, and microseconds in its results.
package trace

import "math"

// Options say how traces are read.
type Options struct {
	// RoundUS rounds starts up and ends down to whole microseconds, and lets a gap be negative, as HTA does.
	RoundUS bool
	// KeepLastStep analyses the last step too, in which PyTorch's profiler stops.
	KeepLastStep bool
	// Ranks limits the result to these, unless it is empty.
	Ranks []int
	// Top is how many kernels or changes a result lists.
	Top int
	// Timeline asks for each rank's [Timeline].
	Timeline bool
}

func micros(nanoseconds int64) float64 {
	return float64(nanoseconds) / 1e3
}

// percent rounds to two decimals. It is 0 if the whole is.
func percent[T int64 | float64](part, whole T) float64 {
	if whole <= 0 {
		return 0
	}

	return math.Round(1e4*float64(part)/float64(whole)) / 100
}
