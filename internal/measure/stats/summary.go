// Package stats holds the statistics of step times and of comparisons.
package stats

import (
	"math"
	"slices"
)

// Summary describes a sample.
type Summary struct {
	Median float64 `json:"median"`
	Mean   float64 `json:"mean"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	P99    float64 `json:"p99"`
	StdDev float64 `json:"stddev"`
}

// Summarise describes a sample that is not empty.
func Summarise(sample []float64) Summary {
	sorted := slices.Sorted(slices.Values(sample))
	return Summary{
		Median: quantile(sorted, 0.5), Mean: Mean(sorted), Min: sorted[0], Max: sorted[len(sorted)-1],
		P99: quantile(sorted, 0.99), StdDev: StdDev(sorted),
	}
}

// Median returns the middle of a sample that is not empty.
func Median(sample []float64) float64 { return quantile(slices.Sorted(slices.Values(sample)), 0.5) }

// quantile interpolates linearly, as NumPy does by default.
func quantile(sorted []float64, q float64) float64 {
	position := q * float64(len(sorted)-1)
	below := int(position)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (position-float64(below))*(sorted[above]-sorted[below])
}

// Mean returns the mean of a sample that is not empty.
func Mean(sample []float64) float64 {
	sum := 0.0
	for _, value := range sample {
		sum += value
	}
	return sum / float64(len(sample))
}

// StdDev returns the sample standard deviation, or 0 for fewer than two values.
func StdDev(sample []float64) float64 {
	if len(sample) < 2 {
		return 0
	}
	mean, squares := Mean(sample), 0.0
	for _, value := range sample {
		squares += (value - mean) * (value - mean)
	}
	return math.Sqrt(squares / float64(len(sample)-1))
}

// Stragglers returns the indices of the times that are more than 10% above the median of the others,
// and by more than least.
func Stragglers(times []float64, least float64) []int {
	const margin = 1.10
	stragglers := []int{}
	if len(times) < 2 {
		return stragglers
	}
	// Any time above the middle leaves the same median when it is taken out.
	others := quantile(slices.Sorted(slices.Values(times))[:len(times)-1], 0.5)
	for i, time := range times {
		if time > margin*others && time-others > least {
			stragglers = append(stragglers, i)
		}
	}
	return stragglers
}
