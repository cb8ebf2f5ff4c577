// Package stats summarises step times and compares variants.
//
// A [Summary] describes the steps of one run. A comparison is an [Estimate] of the mean log ratio between a variant
// and its baseline, with one ratio from each round. Pairing by round cancels drift, since both variants ran on the
// machine in the same state. It also suits the t interval: the difference of two similar distributions is symmetric,
// however skewed each of them is. [Holm] corrects for making many comparisons at once.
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

// Summarise describes a non-empty sample.
func Summarise(sample []float64) Summary {
	sorted := sortedCopy(sample)
	return Summary{
		Median: quantileOfSorted(sorted, 0.5),
		Mean:   Mean(sorted),
		Min:    sorted[0],
		Max:    sorted[len(sorted)-1],
		P99:    quantileOfSorted(sorted, 0.99),
		StdDev: StdDev(sorted),
	}
}

// Median returns the median of a non-empty sample.
func Median(sample []float64) float64 {
	return Quantile(sample, 0.5)
}

// Quantile returns the value below which a fraction q of a non-empty sample lies.
func Quantile(sample []float64, q float64) float64 {
	return quantileOfSorted(sortedCopy(sample), q)
}

// Mean returns the mean of a non-empty sample. It does not use gonum's, whose last digit depends on the slice's
// alignment in memory: the same saved sweep must always give the same report.
func Mean(sample []float64) float64 {
	sum := 0.0
	for _, value := range sample {
		sum += value
	}
	return sum / float64(len(sample))
}

// MidMean returns the interquartile mean of a non-empty sample: the mean of its middle half.
func MidMean(sample []float64) float64 {
	quarter := (len(sample) + 1) / 4
	return Mean(sortedCopy(sample)[quarter : len(sample)-quarter])
}

// StdDev returns the sample standard deviation, or 0 for fewer than two values.
func StdDev(sample []float64) float64 {
	if len(sample) < 2 {
		return 0
	}

	mean := Mean(sample)
	sumOfSquares := 0.0
	for _, value := range sample {
		sumOfSquares += (value - mean) * (value - mean)
	}
	return math.Sqrt(sumOfSquares / float64(len(sample)-1))
}

// quantileOfSorted interpolates linearly, as NumPy does by default. gonum's stat.Quantile has no such method.
func quantileOfSorted(sorted []float64, q float64) float64 {
	position := q * float64(len(sorted)-1)
	below := int(position)
	above := min(below+1, len(sorted)-1)
	fraction := position - float64(below)
	return sorted[below] + fraction*(sorted[above]-sorted[below])
}

func sortedCopy(sample []float64) []float64 {
	return slices.Sorted(slices.Values(sample))
}
