package compare

import (
	"math"
	"testing"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
)

// isolationWith returns a test of one pairing, whose interval is the fraction times or over the spread.
func isolationWith(fraction, spread float64) *results.Isolation {
	kept := results.Kept{Fraction: fraction}
	if spread != 0 {
		kept.CI = &[2]float64{fraction / spread, fraction * spread}
	}

	return &results.Isolation{
		Rounds:   3,
		Pairings: []results.Pairing{{Interposer: "x", Victim: "v", Neighbour: "n", Throughput: kept, P99: kept}},
		Promises: []results.Promise{{Interposer: "x", Limit: "memory", Kind: "pool"}},
	}
}

func TestTheIsolationGate(t *testing.T) {
	const passes, fails, undecided = 0, 1, 3

	steady := isolationWith(1, 1.01)

	brokenLimit := isolationWith(1, 1.01)
	brokenLimit.Promises[0].Failed = true

	failedJobs := &results.Isolation{Errors: map[string]string{"x": "it crashed"}}

	worseP99 := isolationWith(1, 1.01)
	worseP99.Pairings[0].P99 = isolationWith(0.1, 1.01).Pairings[0].P99

	judgedP99 := *worseP99
	judgedP99.P99Threshold = 0.8

	twoVictims := isolationWith(1, 1.01)
	twoVictims.Pairings = append(twoVictims.Pairings, results.Pairing{Victim: "other"})

	withoutCUDA := isolationWith(1, 1.01)
	withoutCUDA.Programs = &results.IsolatedPrograms{WithoutCUDA: []string{"sleep"}}

	tests := []struct {
		name          string
		before, after *results.Isolation
		want          int
	}{
		{"no change", steady, steady, passes},
		{"a slowdown", steady, isolationWith(0.7, 1.01), fails},
		{"less than before, but its whole share", isolationWith(2, 1.01), steady, passes},
		{"as bad as before", isolationWith(0.5, 1.01), isolationWith(0.5, 1.01), passes},
		{"noise", steady, isolationWith(0.9, 1.5), undecided},
		{"one round", steady, isolationWith(0.5, 0), undecided},
		{"newly starved", steady, isolationWith(0, 0), fails},
		{"starved before", isolationWith(0, 0), isolationWith(0.1, 1.5), passes},
		{"a limit newly broken", steady, brokenLimit, fails},
		{"a limit broken before", brokenLimit, brokenLimit, passes},
		{"jobs that fail", steady, failedJobs, fails},
		{"a p99 that is not judged", steady, worseP99, passes},
		{"a p99 that is", steady, &judgedP99, fails},
		{"a missing victim", twoVictims, steady, undecided},
		{"no CUDA call", steady, withoutCUDA, undecided},
	}

	gate := Gate{Budget: new(0.1), Say: func(string) {}}

	for _, test := range tests {
		err := gate.CheckIsolations(Isolations(test.before, test.after), test.before, test.after)
		if got := failure.Status(err); got != test.want {
			t.Errorf("%s: status %d, want %d: %v", test.name, got, test.want, err)
		}
	}
}

func TestASlowdownsIntervalIsTheNoisySidesOwn(t *testing.T) {
	change := Isolations(isolationWith(1, 1), isolationWith(0.5, 1.25)).Pairings[0]

	if math.Abs(change.CI[0]-1.6) > 1e-9 || math.Abs(change.CI[1]-2.5) > 1e-9 {
		t.Errorf("got %v, want [1.6 2.5]", *change.CI)
	}
}
