package plugins

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gorun/gorun/plugins/pluginpb"
)

// Names of phases that gorun interprets. Stragglers are found by the time spent computing, since a
// collective makes every rank's whole step equally long.
const (
	Compute       = "compute"
	Communication = "communication"
)

// Step is the step being timed.
type Step struct {
	index, count int
	start, mark  time.Time
	peakMemory   func() int64 // may be nil
	phases       map[string]*pluginpb.Phase
	metrics      map[string]*pluginpb.Metric
}

// EndPhase adds the time since the step began, or since the last phase ended, to the named phase.
func (s *Step) EndPhase(name string) {
	now, phase := time.Now(), s.phases[name]
	if phase == nil {
		phase = &pluginpb.Phase{Name: name, StepNs: make([]int64, s.count)}
		s.phases[name] = phase
	}
	phase.StepNs[s.index] += int64(now.Sub(s.mark))
	s.mark = now
	if s.peakMemory != nil {
		if peak := s.peakMemory(); phase.PeakBytes == nil || peak > phase.GetPeakBytes() {
			phase.PeakBytes = new(peak)
		}
	}
}

// Elapsed returns the time since the step began, from which a step works out its rates.
func (s *Step) Elapsed() time.Duration { return time.Since(s.start) }

// Record notes a figure of the workload's own, at most once a step for each name. It must be
// finite. Results summarise it over the measured steps, as they do the step times.
func (s *Step) Record(name, unit string, value float64) {
	if s.metrics[name] == nil {
		s.metrics[name] = &pluginpb.Metric{Name: name, Unit: unit, Values: make([]float64, 0, s.count)}
	}
	s.metrics[name].Values = append(s.metrics[name].Values, value)
}

// batch times a run of steps of one case.
type batch struct {
	Step
	rank        *Rank
	name        string
	do          func(*Step) error
	delay       time.Duration
	marksPhases bool
	stepNS      []int64
	counters    map[string]int64 // as they stood at the start
}

func newBatch(rank *Rank, name string, c Case, steps int, delay time.Duration) *batch {
	b := &batch{rank: rank, name: name, do: c.Step, delay: delay, stepNS: make([]int64, steps), counters: map[string]int64{}}
	b.Step = Step{count: steps, peakMemory: rank.peakMemory, phases: map[string]*pluginpb.Phase{}, metrics: map[string]*pluginpb.Metric{}}
	for name, total := range rank.counters {
		b.counters[name] = int64(total())
	}
	return b
}

func (b *batch) next(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if b.rank.profiler != nil {
		defer b.rank.profiler.Range(b.name)()
	}
	if b.peakMemory != nil {
		b.peakMemory() // what was held between steps belongs to no phase
	}
	b.start = time.Now()
	if b.mark = b.start; b.delay > 0 {
		time.Sleep(b.delay)
		b.EndPhase(Compute)
	}
	begun := b.mark
	err := b.do(&b.Step)
	if b.marksPhases = b.marksPhases || b.mark != begun; !b.marksPhases {
		delete(b.phases, Compute) // the planted wait alone is not the workload's computing
	}
	b.stepNS[b.index] = int64(b.Elapsed())
	b.index++
	return err
}

func (b *batch) response() *pluginpb.RunResponse {
	response := &pluginpb.RunResponse{StepNs: b.stepNS, Counters: map[string]int64{}}
	for name, total := range b.rank.counters {
		response.Counters[name] = int64(total()) - b.counters[name]
	}
	for _, name := range slices.Sorted(maps.Keys(b.phases)) {
		response.Phases = append(response.Phases, b.phases[name])
	}
	for _, name := range slices.Sorted(maps.Keys(b.metrics)) {
		response.Metrics = append(response.Metrics, b.metrics[name])
	}
	return response
}
