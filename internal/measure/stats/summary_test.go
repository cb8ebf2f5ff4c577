package stats

import (
	"math"
	"testing"
)

func checkClose(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) < 1e-6) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestSummarise(t *testing.T) {
	got := Summarise([]float64{4, 1, 3, 2, 10})
	checkClose(t, "the median", got.Median, 3)
	checkClose(t, "the mean", got.Mean, 4)
	checkClose(t, "the minimum", got.Min, 1)
	checkClose(t, "the maximum", got.Max, 10)
	checkClose(t, "the 99th percentile", got.P99, 9.76)
	checkClose(t, "the standard deviation", got.StdDev, math.Sqrt(12.5))
}

func TestSummariseOneValue(t *testing.T) {
	want := Summary{Median: 2, Mean: 2, Min: 2, Max: 2, P99: 2}
	if got := Summarise([]float64{2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestMidMeanIgnoresOutliers(t *testing.T) {
	checkClose(t, "the interquartile mean", MidMean([]float64{1000, 2, 4, -1000}), 3)
}
