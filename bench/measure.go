package main

import (
	"os"
	"slices"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/tests/kit"
)

// A measurement runs something once, and returns its figure.
type measurement func() float64

// interleave takes each measurement once a round, so that a drift in the machine's speed affects all of them alike.
// It returns each measurement's figures, by round.
func interleave(rounds int, measurements ...measurement) [][]float64 {
	samples := make([][]float64, len(measurements))
	for round := range rounds {
		for _, i := range balancedOrder(round, len(measurements)) {
			samples[i] = append(samples[i], measurements[i]())
		}
	}
	return samples
}

// balancedOrder is a row of a Williams design: over 2×count rounds, each index has each place equally often, and
// follows each other index equally often. A measurement can depend on what ran just before it.
func balancedOrder(round, count int) []int {
	order := make([]int, count)
	for place := range order {
		offset := (place + 1) / 2
		if place%2 == 0 {
			offset = count - offset
		}
		order[place] = (round + offset) % count
	}

	// An odd count needs the mirror image of each row too.
	if count%2 == 1 && round/count%2 == 1 {
		slices.Reverse(order)
	}
	return order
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
