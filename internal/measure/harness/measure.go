package harness

import (
	"cmp"
	"context"
	"encoding/binary"
	"time"

	"github.com/gorun/gorun/internal/node/telemetry"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

const (
	// MinSteps is the fewest steps that are measured.
	MinSteps = 3
	// MaxSteps is the most, which bounds the memory that their times take.
	MaxSteps = 1_000_000
	// maxSamples is the most step times over all ranks.
	maxSamples = 32 << 20

	longestBatch  = 500 * time.Millisecond
	longestWarmUp = time.Second
	usualWarmUp   = 100 * time.Millisecond
)

// Goal says how long to measure: a number of steps or, if that is zero, a duration.
type Goal struct {
	Steps    int
	Duration time.Duration
	WarmUp   time.Duration // the least warm-up
}

// Measurement is one case being measured.
type Measurement struct {
	session  *Session
	name     string
	goal     Goal
	records  []record // by driver
	recorder *telemetry.Recorder

	steps   int
	elapsed time.Duration
	perStep time.Duration // the latest estimate
}

// Begin warms a case up, for a tenth of the goal's duration and at least one step.
func (s *Session) Begin(ctx context.Context, name string, goal Goal) (*Measurement, error) {
	var gpus []string
	for _, d := range s.drivers {
		gpus = append(gpus, d.GPU)
	}
	m := &Measurement{session: s, name: name, goal: goal, records: make([]record, len(s.drivers)), recorder: s.config.NVML.Recorder(gpus)}
	warmUp := max(cmp.Or(min(goal.Duration/10, longestWarmUp), usualWarmUp), goal.WarmUp)
	for steps, spent := 1, time.Duration(0); spent < warmUp && steps <= MaxSteps; steps = min(4*steps, m.stepsIn(warmUp-spent)) {
		took, err := m.run(ctx, steps, false)
		if err != nil {
			return nil, err
		}
		spent += took
	}
	return m, nil
}

func (m *Measurement) stepsIn(span time.Duration) int {
	return max(1, int((span+m.perStep-1)/m.perStep))
}

func (m *Measurement) stepLimit() int {
	world := int(m.session.drivers[0].Setup.GetJob().GetWorldSize())
	return cmp.Or(m.goal.Steps, min(MaxSteps, maxSamples/world))
}

// Progress returns how much of the goal is done, from 0 to 1.
func (m *Measurement) Progress() float64 {
	done := float64(m.steps) / float64(m.stepLimit())
	if m.goal.Steps == 0 {
		done = max(done, min(float64(m.elapsed)/float64(m.goal.Duration), float64(m.steps)/MinSteps))
	}
	return min(done, 1)
}

// MeanStep returns the mean time of all the steps measured so far.
func (m *Measurement) MeanStep() time.Duration { return m.elapsed / time.Duration(max(1, m.steps)) }

// Batch measures about span's worth of steps, but at least one and no more than the goal needs.
// It returns their mean time.
func (m *Measurement) Batch(ctx context.Context, span time.Duration) (perStep time.Duration, err error) {
	if m.goal.Steps == 0 {
		span = min(span, m.goal.Duration-m.elapsed)
	}
	steps := max(1, min(m.stepsIn(span), m.stepLimit()-m.steps))
	var took time.Duration
	m.recorder.During(func() { took, err = m.run(ctx, steps, true) })
	m.steps += steps
	m.elapsed += took
	return m.perStep, err
}

// Unmeasured runs about span's worth of steps, and keeps nothing of them.
func (m *Measurement) Unmeasured(ctx context.Context, span time.Duration) error {
	_, err := m.run(ctx, min(m.stepsIn(span), MaxSteps), false)
	return err
}

// Complete measures the rest of the goal, and reports progress after each batch.
func (m *Measurement) Complete(ctx context.Context, report func(float64)) error {
	for m.Progress() < 1 {
		if _, err := m.Batch(ctx, longestBatch); err != nil {
			return err
		}
		report(m.Progress())
	}
	return nil
}

// run has every rank do the steps, and returns what the slowest took.
func (m *Measurement) run(ctx context.Context, steps int, keep bool) (slowest time.Duration, err error) {
	batchNS := make([]int64, len(m.records))
	err = m.session.each(ctx, "case "+m.name, time.Duration(steps)*m.perStep, func(ctx context.Context, d *driver) error {
		if err := d.store.Barrier(ctx, "batch"); err != nil {
			return err
		}
		request := &pluginpb.RunRequest{Case: m.name, Steps: int64(steps), DelayNs: int64(d.Delay)}
		if keep { // threads that libraries start during warm-up would inherit the binding
			request.Cpu = d.CPU
		}
		response, err := d.Workload.Run(ctx, request)
		if err != nil {
			return err
		}
		if err := host.CheckRun(response, steps); err != nil {
			return err
		}
		for _, ns := range response.GetStepNs() {
			batchNS[d.index] += ns
		}
		if keep {
			return m.records[d.index].add(response)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	// The exchange is a call of its own, so that a stall above names only the ranks that are silent.
	err = m.session.each(ctx, "case "+m.name, time.Duration(steps)*m.perStep, func(ctx context.Context, d *driver) error {
		times, err := d.store.AllGather(ctx, "batch-time", binary.BigEndian.AppendUint64(nil, uint64(batchNS[d.index])))
		for _, encoded := range times {
			if d.index == 0 {
				slowest = max(slowest, time.Duration(binary.BigEndian.Uint64(encoded)))
			}
		}
		return err
	})
	m.perStep = max(1, slowest/time.Duration(steps))
	return max(1, slowest), err
}
