package plugins

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gorun/gorun/plugins/pluginpb"
)

// batch times consecutive steps of one case: those of one Run or Trace call.
type batch struct {
	rank     *Rank
	caseName string
	doStep   func(*Step) error
	delay    time.Duration // a sleep at the start of each step, which --straggle injects

	step            Step
	stepNS          []int64
	countersAtStart map[string]int64
	hasPhases       bool // the workload has called EndPhase
}

func newBatch(rank *Rank, caseName string, doStep func(*Step) error, steps int, delay time.Duration) *batch {
	return &batch{
		rank:     rank,
		caseName: caseName,
		doStep:   doStep,
		delay:    delay,
		step: Step{
			batchSize:  steps,
			peakMemory: rank.peakMemory,
			phases:     map[string]*pluginpb.Phase{},
			metrics:    map[string]*pluginpb.Metric{},
		},
		stepNS:          make([]int64, steps),
		countersAtStart: readCounters(rank),
	}
}

func readCounters(rank *Rank) map[string]int64 {
	totals := make(map[string]int64, len(rank.counters))
	for name, total := range rank.counters {
		totals[name] = int64(total())
	}

	return totals
}

// runStep does the next step, and records its time.
func (b *batch) runStep(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}

	if b.rank.profiler != nil {
		endRange := b.rank.profiler.Range(b.caseName)
		defer endRange()
	}

	step := &b.step
	if step.peakMemory != nil {
		step.peakMemory() // resets the peak: memory used between steps belongs to no phase
	}

	step.start = time.Now()
	step.phaseStart = step.start

	if b.delay > 0 {
		time.Sleep(b.delay)
		step.EndPhase(Compute)
	}

	workStart := step.phaseStart
	err := b.doStep(step)

	if step.phaseStart != workStart {
		b.hasPhases = true
	}

	// For a workload without phases, a compute phase would hold only the injected delay.
	if !b.hasPhases {
		delete(step.phases, Compute)
	}

	b.stepNS[step.index] = max(1, int64(step.Elapsed())) // an empty step may end within one tick of the clock
	step.index++

	return err
}

// response returns what the batch has measured.
func (b *batch) response() *pluginpb.RunResponse {
	counters := readCounters(b.rank)
	for name := range counters {
		counters[name] -= b.countersAtStart[name]
	}

	return &pluginpb.RunResponse{
		StepNs:   b.stepNS,
		Counters: counters,
		Phases:   valuesByName(b.step.phases),
		Metrics:  valuesByName(b.step.metrics),
	}
}

// valuesByName returns a map's values, sorted by their keys.
func valuesByName[T any](byName map[string]T) []T {
	var values []T
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		values = append(values, byName[name])
	}

	return values
}
