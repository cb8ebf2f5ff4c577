package combined

import (
	"errors"
	"time"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/rvq"
)

// overlapped runs each stage's all-reduces on a second stream, beside the next stage.
type overlapped struct {
	gpu        *cuda.Context
	quantiser  *rvq.Quantiser
	statistics *rvq.Statistics
	beside     cuda.Stream
	// computed[i+1] ends stage i, and computed[0] begins the step. The others enclose each stage's all-reduces.
	computed, reducing, reduced []cuda.Event
}

func newOverlapped(gpu *cuda.Context, quantiser *rvq.Quantiser, statistics *rvq.Statistics, stages int) (*overlapped, error) {
	beside, errStream := gpu.NewStream()
	events, err := gpu.NewEvents(3*stages+1, true)
	if err = errors.Join(errStream, err); err != nil {
		return nil, err
	}
	return &overlapped{gpu, quantiser, statistics, beside, events[2*stages:], events[:stages], events[stages : 2*stages]}, nil
}

func (o *overlapped) step(step *plugins.Step) error {
	rvq.RecordHostTime(step)
	err := o.computed[0].Record()
	for stage := 0; stage < len(o.reduced) && err == nil; stage++ {
		err = cuda.InOrder(o.quantiser.Stages[stage], o.computed[stage+1].Record, func() error {
			if o.gpu.Device.IsCPU() { // its collectives hold the host, so waiting for a peer would pass for computing
				step.EndPhase(plugins.Compute)
				defer step.EndPhase(plugins.Communication)
			}
			return o.gpu.On(o.beside, o.computed[stage+1].Await, o.reducing[stage].Record,
				func() error { return o.statistics.ReduceStage(stage) }, o.reduced[stage].Record)
		})
	}
	if err = errors.Join(err, o.gpu.Synchronize()); err != nil {
		return err
	}
	step.EndPhase(plugins.Compute)
	if err := o.gpu.On(o.beside, o.gpu.Synchronize); err != nil {
		return err
	}
	step.EndPhase(plugins.Communication) // only what the stages did not hide
	return o.recordEfficiency(step)
}

// recordEfficiency takes all three times from this step's own events, so that drift cannot pass for overlap.
func (o *overlapped) recordEfficiency(step *plugins.Step) (err error) {
	between := func(from, to cuda.Event) time.Duration {
		span, errSince := to.Since(from)
		err = errors.Join(err, errSince)
		return span
	}
	last := len(o.reduced) - 1
	compute, whole, communication := between(o.computed[0], o.computed[last+1]), between(o.computed[0], o.reduced[last]), time.Duration(0)
	for stage := range o.reduced {
		communication += between(o.reducing[stage], o.reduced[stage])
	}
	if o.gpu.Device.IsCPU() { // its collectives hold the host, so the next stage had not begun
		compute -= communication - between(o.reducing[last], o.reduced[last])
	}
	if least := min(compute, communication); err == nil && least > 0 {
		step.Record("overlap-efficiency", "%", 100*min(max(float64(compute+communication-whole)/float64(least), 0), 1))
	}
	return err
}
