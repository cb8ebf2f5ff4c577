package isolate

import (
	"math"
	"testing"
	"time"
)

func TestPatienceAllowsForTheShareAndForLongSteps(t *testing.T) {
	for _, c := range []struct {
		duration                   time.Duration
		share, baselineMS, aloneMS float64
		want                       time.Duration
	}{
		{time.Second, 0.5, 1, 2, 20 * time.Second},
		{time.Second, 0.125, 1, 8, 80 * time.Second},
		{time.Second, 0.5, 1000, 1000, 80 * time.Second},
		{time.Second, 0.5, 1, 3000, 120 * time.Second}, // slow with no neighbour, which is then not to blame
		{time.Millisecond, 0.5, 1, 2, leastPatience},
	} {
		if got := patienceFor(c.duration, c.share, c.baselineMS, c.aloneMS); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestOneStarvedRoundOutweighsTheOthers(t *testing.T) {
	others := []float64{math.Log(2), math.Log(2)}
	if got := kept(others, 0, 0.8); got.Failed || math.Abs(got.Fraction-2) > 1e-9 {
		t.Errorf("with none: %+v", got)
	}
	if got := kept(others, 1, 0.8); !got.Failed || got.Fraction != 0 || got.CI != nil {
		t.Errorf("with one: %+v", got)
	}
	if kept(others, 1, 0).Failed {
		t.Error("a threshold of 0 never fails")
	}
}
