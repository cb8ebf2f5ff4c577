package harness

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/node/telemetry"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

const (
	// MinSteps is the fewest steps that are measured.
	MinSteps = 3
	// MaxSteps is the most steps that are measured, which bounds the memory that their times take.
	MaxSteps = 1_000_000
	// maxSamples is the most step times that are kept over all ranks.
	maxSamples = 32 << 20

	// maxBatchDuration bounds how long an interrupt or a progress update has to wait.
	maxBatchDuration = 500 * time.Millisecond

	// The warm-up takes a tenth of the goal's duration, up to maxWarmUp. A goal in steps gets defaultWarmUp.
	warmUpDivisor = 10
	maxWarmUp     = time.Second
	defaultWarmUp = 100 * time.Millisecond
	// warmUpGrowth is the most that one warm-up batch exceeds the last, since early step times predict little.
	warmUpGrowth = 4
)

// Goal says how long to measure: a number of steps or, if that is zero, a duration.
type Goal struct {
	Steps    int
	Duration time.Duration
	WarmUp   time.Duration // the minimum warm-up
}

func (g Goal) warmUpDuration() time.Duration {
	warmUp := min(g.Duration/warmUpDivisor, maxWarmUp)
	if warmUp == 0 {
		warmUp = defaultWarmUp
	}
	return max(warmUp, g.WarmUp)
}

// Measurement is one case being measured.
type Measurement struct {
	session   *Session
	caseName  string
	goal      Goal
	samples   []samples // by local rank
	telemetry *telemetry.Recorder

	steps    int           // measured so far
	elapsed  time.Duration // the time that those steps took
	stepTime time.Duration // the mean of the latest batch, which sizes the next one
}

// batch is a run of steps that every rank does in one call.
type batch struct {
	steps    int
	measured bool // whether the samples are kept
}

// Begin warms a case up with at least one step, and returns a measurement that has no steps yet.
func (s *Session) Begin(ctx context.Context, caseName string, goal Goal) (*Measurement, error) {
	var gpus []string
	for _, c := range s.controllers {
		gpus = append(gpus, c.GPU)
	}

	m := &Measurement{
		session:   s,
		caseName:  caseName,
		goal:      goal,
		samples:   make([]samples, len(s.controllers)),
		telemetry: s.config.NVML.Recorder(gpus),
	}
	if err := m.warmUp(ctx); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Measurement) warmUp(ctx context.Context) error {
	remaining := m.goal.warmUpDuration()
	steps := 1
	for remaining > 0 && steps <= MaxSteps {
		took, err := m.run(ctx, batch{steps: steps})
		if err != nil {
			return err
		}
		remaining -= took
		steps = min(warmUpGrowth*steps, m.stepsIn(remaining))
	}
	return nil
}

// stepsIn estimates how many steps fill a duration, rounding up to at least one.
func (m *Measurement) stepsIn(duration time.Duration) int {
	return max(1, int((duration+m.stepTime-1)/m.stepTime))
}

func (m *Measurement) stepLimit() int {
	if m.goal.Steps != 0 {
		return m.goal.Steps
	}
	return min(MaxSteps, maxSamples/m.session.worldSize())
}

// Progress returns how much of the goal is done, from 0 to 1.
func (m *Measurement) Progress() float64 {
	done := float64(m.steps) / float64(m.stepLimit())
	if m.goal.Steps == 0 {
		ofDuration := float64(m.elapsed) / float64(m.goal.Duration)
		ofMinSteps := float64(m.steps) / MinSteps
		done = max(done, min(ofDuration, ofMinSteps))
	}
	return min(done, 1)
}

// MeanStep returns the mean time of all the steps measured so far.
func (m *Measurement) MeanStep() time.Duration {
	return m.elapsed / time.Duration(max(1, m.steps))
}

// Batch measures steps for about the given duration: at least one, and no more than the goal needs. It returns their
// mean time.
func (m *Measurement) Batch(ctx context.Context, duration time.Duration) (stepTime time.Duration, err error) {
	if m.goal.Steps == 0 {
		duration = min(duration, m.goal.Duration-m.elapsed)
	}
	steps := max(1, min(m.stepsIn(duration), m.stepLimit()-m.steps))

	var took time.Duration
	m.telemetry.During(func() {
		took, err = m.run(ctx, batch{steps: steps, measured: true})
	})

	m.steps += steps
	m.elapsed += took
	return m.stepTime, err
}

// Unmeasured runs steps for about the given duration, and discards their times.
func (m *Measurement) Unmeasured(ctx context.Context, duration time.Duration) error {
	_, err := m.run(ctx, batch{steps: min(m.stepsIn(duration), MaxSteps)})
	return err
}

// Complete measures the rest of the goal, and calls progress after each batch.
func (m *Measurement) Complete(ctx context.Context, progress func(done float64)) error {
	for m.Progress() < 1 {
		if _, err := m.Batch(ctx, maxBatchDuration); err != nil {
			return err
		}
		progress(m.Progress())
	}
	return nil
}

// run has every rank do a batch, and returns the time that the job's slowest rank took.
func (m *Measurement) run(ctx context.Context, b batch) (time.Duration, error) {
	action := "case " + m.caseName
	expected := time.Duration(b.steps) * m.stepTime

	took := make([]time.Duration, len(m.samples))
	err := m.session.callRanks(ctx, action, expected, func(ctx context.Context, c *controller) (err error) {
		took[c.localRank], err = m.runOnRank(ctx, c, b)
		return err
	})
	if err != nil {
		return 0, err
	}

	// The times are exchanged in a separate call, so that a stall above names only the ranks that are stuck.
	var slowest time.Duration
	err = m.session.callRanks(ctx, action, expected, func(ctx context.Context, c *controller) error {
		all, err := c.allGatherDurations(ctx, "batch-time", took[c.localRank])
		if err == nil && c.localRank == 0 {
			slowest = slices.Max(all)
		}
		return err
	})

	// Both results are kept positive, since callers divide by them.
	m.stepTime = max(1, slowest/time.Duration(b.steps))
	return max(1, slowest), err
}

// runOnRank has one rank do a batch, and returns the sum of its step times.
func (m *Measurement) runOnRank(ctx context.Context, c *controller, b batch) (time.Duration, error) {
	if err := c.store.Barrier(ctx, "batch"); err != nil {
		return 0, err
	}

	request := &pluginpb.RunRequest{Case: m.caseName, Steps: int64(b.steps), DelayNs: int64(c.Delay)}
	if b.measured {
		// Not during warm-up: threads that libraries start then would inherit the pinning.
		request.Cpu = c.CPU
	}

	began := time.Now()
	response, err := c.Workload.Run(ctx, request)
	if err != nil {
		return 0, err
	}
	if err := host.CheckRun(response, b.steps); err != nil {
		return 0, err
	}
	if err := host.CheckStepTimes(response, time.Since(began)); err != nil {
		return 0, err
	}

	var total time.Duration
	for _, ns := range response.GetStepNs() {
		total += time.Duration(ns)
	}
	if !b.measured {
		return total, nil
	}
	return total, m.samples[c.localRank].add(response)
}

// allGatherDurations returns the duration that each of the job's ranks passes to it.
func (c *controller) allGatherDurations(ctx context.Context, name string, own time.Duration) ([]time.Duration, error) {
	values, err := c.store.AllGather(ctx, name, binary.BigEndian.AppendUint64(nil, uint64(own)))
	if err != nil {
		return nil, err
	}

	durations := make([]time.Duration, len(values))
	for rank, value := range values {
		durations[rank] = time.Duration(binary.BigEndian.Uint64(value))
	}
	return durations, nil
}
