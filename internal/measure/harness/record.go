package harness

import (
	"cmp"
	"fmt"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// maxNames is the most phases, metrics or counters that a case may have, which bounds their memory.
const maxNames = 64

// record is what one rank has measured of a case. Each phase has a time for every step.
type record struct {
	StepNS    []int64
	PhaseNS   map[string][]int64
	PeakBytes map[string]int64
	Counters  map[string]int64
	Metrics   map[string]series
}

type series struct {
	Unit   string
	Values []float64
}

func (r *record) add(response *pluginpb.RunResponse) error {
	if r.Counters == nil {
		*r = record{PhaseNS: map[string][]int64{}, PeakBytes: map[string]int64{}, Counters: map[string]int64{}, Metrics: map[string]series{}}
	}
	before := len(r.StepNS)
	r.StepNS = append(r.StepNS, response.GetStepNs()...)
	for _, phase := range response.GetPhases() {
		r.PhaseNS[phase.GetName()] = append(padded(r.PhaseNS[phase.GetName()], before), phase.GetStepNs()...)
		if phase.PeakBytes != nil {
			r.PeakBytes[phase.GetName()] = max(r.PeakBytes[phase.GetName()], phase.GetPeakBytes())
		}
	}
	for name, times := range r.PhaseNS {
		r.PhaseNS[name] = padded(times, len(r.StepNS))
	}
	for name, count := range response.GetCounters() {
		r.Counters[name] += count
	}
	for _, metric := range response.GetMetrics() {
		if len(metric.GetValues()) > 0 {
			r.Metrics[metric.GetName()] = series{metric.GetUnit(), append(r.Metrics[metric.GetName()].Values, metric.GetValues()...)}
		}
	}
	if most := max(len(r.PhaseNS), len(r.Metrics), len(r.Counters)); most > maxNames {
		return fmt.Errorf("it returned %d phases, metrics or counters, over the limit of %d; keep their names the same in every step", most, maxNames)
	}
	return nil
}

// padded gives exactly so many times, with none for the steps that lacked the phase.
func padded(times []int64, steps int) []int64 {
	return append(times, make([]int64, max(0, steps-len(times)))...)[:steps]
}

// readWork returns the arithmetic that a rank declares for each case.
func readWork(response *pluginpb.SetupResponse) (map[string]*results.Efficiency, error) {
	work := map[string]*results.Efficiency{}
	for name, w := range response.GetWork() {
		work[name] = &results.Efficiency{FLOPs: w.GetFlops(), RecomputedFLOPs: w.GetRecomputedFlops(), Precision: cmp.Or(w.GetPrecision(), "fp32")}
	}
	return work, host.CheckWork(response.GetWork())
}
