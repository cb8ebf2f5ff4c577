package plugintest

import (
	"testing"
	"time"

	"github.com/gorun/gorun/internal/plugindev/conformance"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// Case is the result of one of a workload's cases.
type Case struct {
	Ranks []Rank
	// Verified is false if the case has no Verify.
	Verified bool
}

// Rank is what one rank reported for a case. Each slice is in the order of the steps.
type Rank struct {
	Steps    []time.Duration
	Phases   map[string][]time.Duration
	Metrics  map[string][]float64
	Counters map[string]int64
}

// Run runs this many steps of each of the workload's cases, with no warm-up, and returns the cases by name.
// A refused job, a failed call and a wrong result are returned as errors, so that tests can expect them.
func Run(t testing.TB, job Job, steps int) (map[string]Case, error) {
	t.Helper()

	if steps < 1 {
		t.Fatalf("plugintest.Run needs at least one step, not %d", steps)
	}

	outcomes, err := conformance.Run(t.Context(), configure(t, host.Workload, job), steps)

	cases := map[string]Case{}

	for name, outcome := range outcomes {
		result := Case{Verified: outcome.Checked}
		for _, response := range outcome.Responses {
			result.Ranks = append(result.Ranks, rankFromResponse(response))
		}

		cases[name] = result
	}

	return cases, err
}

func rankFromResponse(response *pluginpb.RunResponse) Rank {
	rank := Rank{
		Steps:    durations(response.GetStepNs()),
		Phases:   map[string][]time.Duration{},
		Metrics:  map[string][]float64{},
		Counters: response.GetCounters(),
	}

	for _, phase := range response.GetPhases() {
		rank.Phases[phase.GetName()] = durations(phase.GetStepNs())
	}

	for _, metric := range response.GetMetrics() {
		rank.Metrics[metric.GetName()] = metric.GetValues()
	}

	return rank
}

func durations(nanoseconds []int64) []time.Duration {
	converted := make([]time.Duration, len(nanoseconds))
	for i, ns := range nanoseconds {
		converted[i] = time.Duration(ns)
	}

	return converted
}
