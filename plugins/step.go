package plugins

import (
	"time"

	"github.com/gorun/gorun/plugins/pluginpb"
)

// Names of phases that gorun interprets. Stragglers are found by the time spent computing, since a
// collective makes every rank's whole step equally long.
const (
	Compute       = "compute"
	Communication = "communication"
)

// Step is the step being timed. One value serves all the steps of a batch, and collects their phases and metrics.
type Step struct {
	index      int // of the current step in the batch
	batchSize  int
	start      time.Time
	phaseStart time.Time
	peakMemory func() int64 // nil if the rank does not track memory
	phases     map[string]*pluginpb.Phase
	metrics    map[string]*pluginpb.Metric
}

// EndPhase adds the time since the step began, or since the last phase ended, to the named phase.
// It does not wait for the device, so synchronize first.
func (s *Step) EndPhase(name string) {
	now := time.Now()

	phase := s.phases[name]
	if phase == nil {
		phase = &pluginpb.Phase{Name: name, StepNs: make([]int64, s.batchSize)}
		s.phases[name] = phase
	}

	phase.StepNs[s.index] += int64(now.Sub(s.phaseStart))
	s.phaseStart = now

	if s.peakMemory == nil {
		return
	}

	peak := s.peakMemory()
	if phase.PeakBytes == nil || peak > phase.GetPeakBytes() {
		phase.PeakBytes = new(peak)
	}
}

// Elapsed returns the time since the step began, for computing rates.
func (s *Step) Elapsed() time.Duration {
	return time.Since(s.start)
}

// Record adds a value to a metric of the workload's own, such as a loss. The value must be finite, and a step may
// record each name at most once. Results summarise a metric over the measured steps, as they do the step times.
func (s *Step) Record(name, unit string, value float64) {
	metric := s.metrics[name]
	if metric == nil {
		metric = &pluginpb.Metric{Name: name, Unit: unit, Values: make([]float64, 0, s.batchSize)}
		s.metrics[name] = metric
	}

	metric.Values = append(metric.Values, value)
}
