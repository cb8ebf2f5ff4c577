package combined

import (
	"errors"
	"time"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/rvq"
)

// overlappedTrainer runs each stage's all-reduces on a second stream, while the next stage computes.
//
// On the CPU driver nothing overlaps, because a collective blocks the host until it is done. The
// timing allows for that, so that waiting for a peer does not count as computing.
type overlappedTrainer struct {
	trainer
	gpu                 *cuda.Context
	communicationStream cuda.Stream

	stepStarted cuda.Event
	// These have one event for each stage.
	computed      []cuda.Event
	reduceStarted []cuda.Event
	reduceEnded   []cuda.Event
}

func newOverlappedTrainer(gpu *cuda.Context, t trainer) (*overlappedTrainer, error) {
	stream, err := gpu.NewStream()
	if err != nil {
		return nil, err
	}

	const timed = true
	stages := len(t.quantiser.Stages)
	events, err := gpu.NewEvents(3*stages+1, timed)
	if err != nil {
		return nil, err
	}

	return &overlappedTrainer{
		trainer:             t,
		gpu:                 gpu,
		communicationStream: stream,
		computed:            events[:stages],
		reduceStarted:       events[stages : 2*stages],
		reduceEnded:         events[2*stages : 3*stages],
		stepStarted:         events[3*stages],
	}, nil
}

func (o *overlappedTrainer) step(step *plugins.Step) error {
	rvq.RecordHostTime(step)

	if err := o.enqueue(step); err != nil {
		return err
	}

	if err := o.gpu.Synchronize(); err != nil {
		return err
	}
	step.EndPhase(plugins.Compute)

	// This phase is only the communication that the computing did not hide.
	if err := o.gpu.On(o.communicationStream, o.gpu.Synchronize); err != nil {
		return err
	}
	step.EndPhase(plugins.Communication)

	return o.recordEfficiency(step)
}

// enqueue queues every stage's launches and all-reduces.
func (o *overlappedTrainer) enqueue(step *plugins.Step) error {
	if err := o.stepStarted.Record(); err != nil {
		return err
	}

	for stage, compute := range o.quantiser.Stages {
		if err := cuda.InOrder(compute, o.computed[stage].Record); err != nil {
			return err
		}
		if err := o.enqueueReduce(step, stage); err != nil {
			return err
		}
	}

	return nil
}

// enqueueReduce queues a stage's all-reduces, to start once that stage is computed.
func (o *overlappedTrainer) enqueueReduce(step *plugins.Step, stage int) error {
	if o.gpu.Device.IsCPU() {
		step.EndPhase(plugins.Compute)
		defer step.EndPhase(plugins.Communication)
	}

	return o.gpu.On(o.communicationStream,
		o.computed[stage].Await,
		o.reduceStarted[stage].Record,
		func() error { return o.statistics.ReduceStage(stage) },
		o.reduceEnded[stage].Record,
	)
}

// recordEfficiency records the time that overlapping saved, as a percentage of the most that it
// could save. All times come from this step's own events, so that drift is not taken for overlap.
func (o *overlappedTrainer) recordEfficiency(step *plugins.Step) error {
	var errs []error
	between := func(from, to cuda.Event) time.Duration {
		elapsed, err := to.Since(from)
		if err != nil {
			errs = append(errs, err)
		}

		return elapsed
	}

	last := len(o.computed) - 1
	compute := between(o.stepStarted, o.computed[last])
	whole := between(o.stepStarted, o.reduceEnded[last])

	var communication time.Duration
	for stage := range o.computed {
		reducing := between(o.reduceStarted[stage], o.reduceEnded[stage])
		communication += reducing

		if o.gpu.Device.IsCPU() && stage != last {
			compute -= reducing // the next stage had not begun
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}

	saved := compute + communication - whole
	if mostSaved := min(compute, communication); mostSaved > 0 {
		efficiency := float64(saved) / float64(mostSaved)
		step.Record("overlap-efficiency", "%", 100*min(max(efficiency, 0), 1))
	}

	return nil
}
