package main

import (
	"os"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/tests/kit"
)

// A measurement runs something once, and returns its figure.
type measurement func() float64

// interleave takes each measurement once a round, so that a drift in the machine's speed affects all of them alike.
// The order rotates, so that none always follows the same other. It returns each measurement's figures, by round.
func interleave(rounds int, measurements ...measurement) [][]float64 {
	samples := make([][]float64, len(measurements))
	for round := range rounds {
		for turn := range measurements {
			i := (round + turn) % len(measurements)
			samples[i] = append(samples[i], measurements[i]())
		}
	}
	return samples
}

// medians interleaves the measurements, and returns each one's median.
func medians(rounds int, measurements ...measurement) []float64 {
	var middles []float64
	for _, sample := range interleave(rounds, measurements...) {
		middles = append(middles, stats.Median(sample))
	}
	return middles
}

// figures returns every number that a successful command printed as key=NUMBER.
func figures(output kit.Output, key string) []float64 {
	check(output.Err())
	return must(output.Numbers(key))
}

// figure returns the first of them.
func figure(output kit.Output, key string) float64 {
	return figures(output, key)[0]
}

// tempDir makes a directory, which the caller removes.
func tempDir() string {
	return must(os.MkdirTemp("", "gorun-bench-"))
}
