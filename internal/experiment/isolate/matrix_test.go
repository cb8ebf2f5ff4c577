package isolate

import (
	"math"
	"slices"
	"testing"
	"time"
)

func TestStarvationTimeAllowsForTheShareAndForLongSteps(t *testing.T) {
	tests := []struct {
		name                       string
		duration                   time.Duration
		share, baselineMS, aloneMS float64
		want                       time.Duration
	}{
		{"the defaults", time.Second, 0.5, 1, 2, 20 * time.Second},
		{"a small share", time.Second, 0.125, 1, 8, 80 * time.Second},
		{"long steps", time.Second, 0.5, 1000, 1000, 80 * time.Second},
		{"slow even with no neighbour", time.Second, 0.5, 1, 3000, 120 * time.Second},
		{"a short measurement", time.Millisecond, 0.5, 1, 2, minStarvationTime},
	}

	for _, test := range tests {
		got := starvationTime(test.duration, test.share, test.baselineMS, test.aloneMS)
		if got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

func TestOneStarvedRoundOutweighsTheOthers(t *testing.T) {
	others := []float64{math.Log(2), math.Log(2)}

	if got := achieved(others, 0, 0.8); got.Failed || math.Abs(got.Fraction-2) > 1e-9 {
		t.Errorf("with no starved round: %+v", got)
	}

	if got := achieved(others, 1, 0.8); !got.Failed || got.Fraction != 0 || got.CI != nil {
		t.Errorf("with one: %+v", got)
	}

	if achieved(others, 1, 0).Failed {
		t.Error("a threshold of 0 failed")
	}
}

func TestAWorkloadsCasesShareOneJob(t *testing.T) {
	got := groupByWorkload([]string{"a/x", "b/x", "a/y", "b"})

	if len(got) != 2 || got[0].Workload != "a" || got[1].Workload != "b" {
		t.Fatalf("got %+v", got)
	}

	if !slices.Equal(got[0].Cases, []string{"x", "y"}) || got[1].Cases != nil {
		t.Errorf("a has cases %q, and b, named whole, has %q", got[0].Cases, got[1].Cases)
	}
}
