package harness

import (
	"cmp"
	"fmt"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

const (
	// maxNames is the most phases, metrics or counters that a case may have, which bounds their memory.
	maxNames = 64

	nanosecondsPerMS = 1e6
)

// samples holds what one rank has measured of a case. The fields are exported because it travels as JSON.
type samples struct {
	StepNS    []int64
	PhaseNS   map[string][]int64 // each phase has a time for every step, zero where it did not occur
	PeakBytes map[string]int64   // by phase
	Counters  map[string]int64
	Metrics   map[string]series
}

// series is the recorded values of one metric.
type series struct {
	Unit   string
	Values []float64
}

// add appends a batch.
func (s *samples) add(batch *pluginpb.RunResponse) error {
	if s.Counters == nil {
		*s = samples{
			PhaseNS:   map[string][]int64{},
			PeakBytes: map[string]int64{},
			Counters:  map[string]int64{},
			Metrics:   map[string]series{},
		}
	}

	earlierSteps := len(s.StepNS)
	s.StepNS = append(s.StepNS, batch.GetStepNs()...)
	s.addPhases(batch.GetPhases(), earlierSteps)
	s.addMetrics(batch.GetMetrics())
	for name, count := range batch.GetCounters() {
		s.Counters[name] += count
	}

	names := max(len(s.PhaseNS), len(s.Metrics), len(s.Counters))
	if names > maxNames {
		return fmt.Errorf("it returned %d phases, metrics or counters, over the limit of %d; "+
			"keep their names the same in every step", names, maxNames)
	}
	return nil
}

func (s *samples) addPhases(phases []*pluginpb.Phase, earlierSteps int) {
	for _, phase := range phases {
		name := phase.GetName()
		s.PhaseNS[name] = append(resize(s.PhaseNS[name], earlierSteps), phase.GetStepNs()...)
		if phase.PeakBytes != nil {
			s.PeakBytes[name] = max(s.PeakBytes[name], phase.GetPeakBytes())
		}
	}

	// A phase from an earlier batch may be missing from this one.
	for name, times := range s.PhaseNS {
		s.PhaseNS[name] = resize(times, len(s.StepNS))
	}
}

func (s *samples) addMetrics(metrics []*pluginpb.Metric) {
	for _, metric := range metrics {
		if len(metric.GetValues()) == 0 {
			continue
		}
		values := append(s.Metrics[metric.GetName()].Values, metric.GetValues()...)
		s.Metrics[metric.GetName()] = series{Unit: metric.GetUnit(), Values: values}
	}
}

// resize truncates times, or pads it with zeros, to the given number of steps.
func resize(times []int64, steps int) []int64 {
	if len(times) >= steps {
		return times[:steps]
	}
	return append(times, make([]int64, steps-len(times))...)
}

// summariseMS summarises times in nanoseconds, as milliseconds.
func summariseMS(nanoseconds []int64) stats.Summary {
	return stats.Summarise(toMilliseconds(nanoseconds))
}

func toMilliseconds(nanoseconds []int64) []float64 {
	milliseconds := make([]float64, len(nanoseconds))
	for i, ns := range nanoseconds {
		milliseconds[i] = float64(ns) / nanosecondsPerMS
	}
	return milliseconds
}

// declaredWork returns the floating-point work that a rank declares for a step of each case.
func declaredWork(response *pluginpb.SetupResponse) (map[string]*results.Efficiency, error) {
	if err := host.CheckWork(response.GetWork()); err != nil {
		return nil, err
	}

	byCase := map[string]*results.Efficiency{}
	for name, work := range response.GetWork() {
		byCase[name] = &results.Efficiency{
			FLOPs:           work.GetFlops(),
			RecomputedFLOPs: work.GetRecomputedFlops(),
			Precision:       cmp.Or(work.GetPrecision(), "fp32"),
		}
	}
	return byCase, nil
}
