package isolate

import (
	"math"
	"slices"
	"strings"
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
		baseline, alone := timing{mean: test.baselineMS}, timing{mean: test.aloneMS}

		got := workloadTenant{}.starvationTime(test.duration, test.share, baseline, alone)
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

func TestAProgramIsNamedAfterItsScript(t *testing.T) {
	programs := Programs{
		Victims:    []string{"HF_TOKEN=hf_secret python3 -u models/serve.py --batch 1", "sh 'serve.py'"},
		Neighbours: []string{"./stress", "exec alone", "python -V"},
	}
	described := programs.describe([]string{"stress"})

	var names []string
	for _, program := range slices.Concat(described.Victims, described.Neighbours) {
		names = append(names, program.Name)
	}

	if want := []string{"serve.py", "serve.py#2", "stress#2", "alone#2", "program"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}

	if command := described.Victims[0].Command; strings.Contains(command, "hf_secret") {
		t.Errorf("a secret is kept: %s", command)
	}
}
