package harness

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/pluginpb"
)

const ms = 1_000_000

// rankOf has steps of 10 ms, of which so many are spent computing and the rest in a collective.
func rankOf(rank int, computeMS int64) contribution {
	part := contribution{Rank: results.Rank{Rank: rank, GPU: string(rune('a' + rank/2))}, Work: &results.Efficiency{FLOPs: 1e9, Precision: "fp32"}}
	_ = part.Record.add(&pluginpb.RunResponse{
		StepNs: []int64{10 * ms, 10 * ms},
		Phases: []*pluginpb.Phase{
			{Name: plugins.Compute, StepNs: []int64{computeMS * ms, computeMS * ms}, PeakBytes: new(int64(100 * rank))},
			{Name: plugins.Communication, StepNs: []int64{(10 - computeMS) * ms, (10 - computeMS) * ms}},
		},
		Metrics: []*pluginpb.Metric{{Name: "rate", Unit: "x", Values: []float64{float64(rank), float64(rank + 2)}}},
	})
	return part
}

func TestAStragglerShowsThoughEveryStepIsEquallyLong(t *testing.T) {
	c := aggregate("case", []contribution{rankOf(0, 5), rankOf(1, 5), rankOf(2, 9), rankOf(3, 5)})
	if !slices.Equal(c.Stragglers, []int{2}) || c.Ranks[0].PhaseMS[results.Waiting].Median != 4 || c.Ranks[2].PhaseMS[results.Waiting].Median != 0 {
		t.Errorf("%+v", c)
	}
	for name, want := range map[string]float64{plugins.Compute: 6, plugins.Communication: 1, results.Waiting: 3} {
		if c.Phases[name].MS != want {
			t.Errorf("%s takes %v ms, want %v", name, c.Phases[name].MS, want)
		}
	}
	// 4 GFLOP in 10 ms, on 2 GPUs.
	if rate := c.Metrics["rate"]; *c.Phases[plugins.Compute].PeakBytes != 300 || rate.Min != 1.5 || rate.Max != 3.5 || c.Efficiency.TFLOPS != 0.2 {
		t.Errorf("%+v, %+v", c, c.Efficiency)
	}
}

func TestARateIsTheAmountOverTheMeanTime(t *testing.T) {
	if got := stepMeans([]series{{"GB/s", []float64{2}}, {"GB/s", []float64{6}}}); math.Abs(got[0]-3) > 1e-12 {
		t.Error(got)
	}
	if got := stepMeans([]series{{"GB/s", []float64{0}}, {"GB/s", []float64{6}}}); got[0] != 3 {
		t.Error(got)
	}
}

func TestAPhaseOfSomeStepsOnlyKeepsItsPlace(t *testing.T) {
	var r record
	for _, phases := range [][]*pluginpb.Phase{nil, {{Name: "checkpoint", StepNs: []int64{7}}}, nil} {
		if err := r.add(&pluginpb.RunResponse{StepNs: []int64{9}, Phases: phases}); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(r.PhaseNS["checkpoint"], []int64{0, 7, 0}) {
		t.Error(r.PhaseNS)
	}
}

func TestNamesAreBoundedAcrossBatches(t *testing.T) {
	var r record
	for batch := range maxNames + 1 {
		err := r.add(&pluginpb.RunResponse{StepNs: []int64{1}, Counters: map[string]int64{strings.Repeat("n", 1+batch): 1}})
		if (err != nil) != (batch == maxNames) {
			t.Errorf("batch %d: %v", batch, err)
		}
	}
}
