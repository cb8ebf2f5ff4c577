package harness

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/plugins"
)

const ms = 1_000_000

// reportWithCompute has two steps of 10 ms, each split into compute and a collective. Pairs of ranks share a GPU.
func reportWithCompute(rank int, computeMS int64) rankReport {
	twice := func(milliseconds int64) []int64 { return []int64{milliseconds * ms, milliseconds * ms} }
	return rankReport{
		Rank: results.Rank{Rank: rank, GPU: fmt.Sprint("GPU-", rank/2)},
		Work: &results.Efficiency{FLOPs: 1e9, Precision: "fp32"},
		Samples: samples{
			StepNS: twice(10),
			PhaseNS: map[string][]int64{
				plugins.Compute:       twice(computeMS),
				plugins.Communication: twice(10 - computeMS),
			},
			PeakBytes: map[string]int64{plugins.Compute: int64(100 * rank)},
			Metrics:   map[string]series{"score": {Unit: "x", Values: []float64{float64(rank), float64(rank + 2)}}},
		},
	}
}

func TestAggregate(t *testing.T) {
	c := aggregate("case", []rankReport{
		reportWithCompute(0, 5),
		reportWithCompute(1, 5),
		reportWithCompute(2, 9),
		reportWithCompute(3, 5),
	})

	if !slices.Equal(c.Stragglers, []int{2}) {
		t.Errorf("the stragglers are %v, want rank 2", c.Stragglers)
	}

	figures := []struct {
		name      string
		got, want float64
	}{
		{"the straggler's delay", c.Ranks[2].LateMS, 4},
		{"the straggler's waiting", c.Ranks[2].PhaseMS[results.Waiting].Median, 0},
		{"a peer's waiting", c.Ranks[0].PhaseMS[results.Waiting].Median, 4},
		{"mean compute", c.Phases[plugins.Compute].MS, 6},
		{"mean communication", c.Phases[plugins.Communication].MS, 1},
		{"mean waiting", c.Phases[results.Waiting].MS, 3},
		{"peak memory", float64(*c.Phases[plugins.Compute].PeakBytes), 300},
		{"the metric's minimum", c.Metrics["score"].Min, 1.5},
		{"the metric's maximum", c.Metrics["score"].Max, 3.5},
		{"TFLOP/s of 4 GFLOP in 10 ms on 2 GPUs", c.Efficiency.TFLOPS, 0.2},
	}
	for _, figure := range figures {
		if figure.got != figure.want {
			t.Errorf("%s: got %v, want %v", figure.name, figure.got, figure.want)
		}
	}
}

func TestRatesTakeTheHarmonicMean(t *testing.T) {
	rate := func(value float64) series { return series{Unit: "GB/s", Values: []float64{value}} }

	if got := meanPerStep([]series{rate(2), rate(6)}); math.Abs(got[0]-3) > 1e-12 {
		t.Errorf("the mean of 2 and 6 GB/s is %v, want 3", got)
	}
	// A rate of zero has no reciprocal, so the arithmetic mean is used.
	if got := meanPerStep([]series{rate(0), rate(6)}); got[0] != 3 {
		t.Errorf("the mean of 0 and 6 GB/s is %v, want 3", got)
	}
}
