package main

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestInterleaveRotatesTheOrder(t *testing.T) {
	clock := 0.0
	tick := func() float64 {
		clock++
		return clock
	}

	samples := interleave(3, tick, tick)
	if !slices.Equal(samples[0], []float64{1, 4, 5}) || !slices.Equal(samples[1], []float64{2, 3, 6}) {
		t.Errorf("the measurements ran at %v", samples)
	}
}

func TestPairedRatioSeesThroughDrift(t *testing.T) {
	theirs := []float64{10, 20, 40, 80}

	for _, c := range []struct {
		ours    []float64
		ratio   float64
		verdict string
	}{
		{[]float64{11.1, 21.8, 44.4, 87.2}, 1.1, "WORSE"},
		{[]float64{5.1, 9.8, 20.4, 39.2}, 0.5, "better"},
		{[]float64{10.5, 19, 42, 76}, 1, "no difference seen"},
	} {
		ratio, interval := pairedRatio(c.ours, theirs)
		if math.Abs(ratio-c.ratio) > 0.005 || verdict(interval) != c.verdict {
			t.Errorf("%v: ratio %v in %v, want %v and %q", c.ours, ratio, interval, c.ratio, c.verdict)
		}
	}
}

func TestADirectoryWithoutABuildIsRefused(t *testing.T) {
	_, err := newSideBySide(t.TempDir(), 2)
	if err == nil || !strings.Contains(err.Error(), "bin/gorun") {
		t.Errorf("got %v, want an error that names bin/gorun", err)
	}
}
