package inference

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

func TestIntervalMatchesTheTTable(t *testing.T) {
	// The standard error is the square root of 1/2, and t is 2.776445 at 4 degrees of freedom.
	interval := EstimateMean([]float64{1, 2, 3, 4, 5}).Interval()
	checkClose(t, "the lower end", interval[0], 3-2.776445*math.Sqrt(0.5))
	checkClose(t, "the upper end", interval[1], 3+2.776445*math.Sqrt(0.5))
}

func TestHolm(t *testing.T) {
	got := Holm([]float64{0.04, 0.01, 0.03, 0.6})
	for i, want := range []float64{0.09, 0.04, 0.09, 0.6} {
		checkClose(t, "an adjusted p-value", got[i], want)
	}
}
