package harness

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/plugins"
)

// onOneGPU builds the reports of ranks that share a GPU, from each rank's compute time in each step.
func onOneGPU(stepMS float64, computeMS [][]float64) []rankReport {
	var reports []rankReport
	for rank, times := range computeMS {
		measured := samples{PhaseNS: map[string][]int64{}}
		for _, time := range times {
			measured.StepNS = append(measured.StepNS, int64(stepMS*ms))
			measured.PhaseNS[plugins.Compute] = append(measured.PhaseNS[plugins.Compute], int64(time*ms))
		}
		reports = append(reports, rankReport{Rank: results.Rank{Rank: rank, GPU: "GPU-0"}, Samples: measured})
	}
	return reports
}

func onOwnGPUs(stepMS float64, computeMS [][]float64) []rankReport {
	reports := onOneGPU(stepMS, computeMS)
	for i := range reports {
		reports[i].Rank.GPU = fmt.Sprint("GPU-", i)
	}
	return reports
}

// steady gives each rank three steps of the same time.
func steady(timesMS ...float64) [][]float64 {
	var ranks [][]float64
	for _, time := range timesMS {
		ranks = append(ranks, []float64{time, time, time})
	}
	return ranks
}

func withHostTimes(reports []rankReport, hostMS [][]float64) []rankReport {
	for i, times := range hostMS {
		reports[i].Samples.Metrics = map[string]series{plugins.HostTime: {Unit: "ms", Values: times}}
	}
	return reports
}

func TestStragglers(t *testing.T) {
	// Compute times of `gorun --nproc 8 combined` on one H100. In the second, rank 5 had a 50 ms delay.
	healthy := steady(2774, 3104, 2817, 3069, 2776, 2943, 2813, 3078)
	delayed := steady(2997, 3075, 3054, 3076, 3015, 2905, 2790, 2864)

	tooFewCPUs := onOwnGPUs(200, steady(111, 100))
	tooFewCPUs[0].SharesCPUs = true

	tests := []struct {
		name    string
		reports []rankReport
		want    []int
	}{
		{"one rank", onOwnGPUs(200, steady(100)), nil},
		{"9% slower", onOwnGPUs(200, steady(100, 109)), nil},
		{"11% slower", onOwnGPUs(200, steady(111, 100)), []int{0}},
		{"one fast rank", onOwnGPUs(200, steady(50, 100, 101, 102)), nil},
		{"two slow ranks", onOwnGPUs(400, steady(100, 120, 101, 99, 300)), []int{1, 4}},
		{"under 2% of the step", onOwnGPUs(200, steady(1, 4)), nil},
		{"11% slower with too few CPUs", tooFewCPUs, nil},
		{"unfair time slices", onOneGPU(4038, healthy), nil},
		{"far slower on a shared GPU", onOneGPU(5000, steady(2774, 3104, 4000, 3069)), []int{2}},
		{"two far slower on a shared GPU", onOneGPU(50, steady(10, 40, 11, 10, 45)), []int{1, 4}},
		{
			"a delay that time slices hide, but host time shows",
			withHostTimes(onOneGPU(3827, delayed), steady(0.001, 0.002, 0.001, 0.01, 0.001, 50, 0.001, 0.001)),
			[]int{5},
		},
		{
			"one interrupted step",
			withHostTimes(onOneGPU(50, steady(10, 10)), [][]float64{{0.001, 30, 0.001}, {0.001, 0.001, 0.001}}),
			nil,
		},
	}
	for _, test := range tests {
		if got := aggregate("case", test.reports).Stragglers; !slices.Equal(got, test.want) {
			t.Errorf("%s: the stragglers are %v, want %v", test.name, got, test.want)
		}
	}
}

// timeSharedCPUs models eight ranks with 2 ms of work each on too few CPUs: in each step a rank waits for a random
// time, and the scheduler keeps favouring some ranks over others.
func timeSharedCPUs(random *rand.Rand) [][]float64 {
	const ranks, steps, workMS = 8, 40, 2

	times := make([][]float64, ranks)
	for rank := range times {
		longestWaitMS := 5 + 35*random.Float64()
		for range steps {
			times[rank] = append(times[rank], workMS+longestWaitMS*random.Float64())
		}
	}
	return times
}

func TestOnSharedCPUsOnlyTheDelayedRankIsNamed(t *testing.T) {
	const delayedRank, delayMS = 5, 60
	random := rand.New(rand.NewPCG(1, 2))

	for run := range 200 {
		times := timeSharedCPUs(random)
		if got := aggregate("case", onOneGPU(110, times)).Stragglers; len(got) > 0 {
			t.Errorf("healthy run %d names %v", run, got)
		}

		for step := range times[delayedRank] {
			times[delayedRank][step] += delayMS
		}
		if got := aggregate("case", onOneGPU(110, times)).Stragglers; !slices.Equal(got, []int{delayedRank}) {
			t.Errorf("delayed run %d names %v", run, got)
		}
	}
}
