package stats

import (
	"math"
	"slices"
	"testing"
)

func TestSummarise(t *testing.T) {
	got := Summarise([]float64{4, 1, 3, 2, 10})
	if got.Median != 3 || got.Mean != 4 || got.Min != 1 || got.Max != 10 || math.Abs(got.P99-9.76) > 1e-9 || got.StdDev != math.Sqrt(12.5) {
		t.Errorf("%+v", got)
	}
	if got := Summarise([]float64{2}); got != (Summary{2, 2, 2, 2, 2, 0}) {
		t.Errorf("%+v", got)
	}
}

func TestStragglers(t *testing.T) {
	for _, c := range []struct {
		times []float64
		want  []int
	}{
		{[]float64{100}, nil},
		{[]float64{100, 109}, nil},
		{[]float64{111, 100}, []int{0}},
		{[]float64{50, 100, 101, 102}, nil},
		{[]float64{100, 120, 101, 99, 300}, []int{1, 4}},
	} {
		if got := Stragglers(c.times, 0); !slices.Equal(got, c.want) {
			t.Errorf("%v: %v", c.times, got)
		}
	}
}
