package isolate

import (
	"cmp"
	"context"
	"time"

	"github.com/gorun/gorun/internal/measure/harness"
)

// neighbourBatch is long compared with the gap between batches, in which the neighbour is idle.
const neighbourBatch = 200 * time.Millisecond

// workloadLoad is a neighbour that is a workload's case.
type workloadLoad struct {
	workloadTenant
	measurement *harness.Measurement

	stopBatches func()        // takes effect after the current batch
	paused      chan struct{} // closed once no batch is running
	err         error         // may be read only while paused
}

func (w workloadTenant) startLoad(ctx context.Context) (load, error) {
	measurement, err := w.trial.Run.Begin(ctx, w.caseName, harness.Goal{Steps: harness.MaxSteps})
	if err != nil {
		return nil, err
	}

	l := &workloadLoad{workloadTenant: w, measurement: measurement}
	l.start(ctx)

	return l, nil
}

// start runs batches until the load is paused or one fails.
func (l *workloadLoad) start(ctx context.Context) {
	running, stopBatches := context.WithCancel(ctx)
	paused := make(chan struct{})

	l.stopBatches = stopBatches
	l.paused = paused

	go func() {
		defer close(paused)

		for l.err == nil && running.Err() == nil {
			l.err = l.measurement.Unmeasured(ctx, neighbourBatch)
		}
	}()
}

func (l *workloadLoad) pause() {
	l.stopBatches()
}

func (l *workloadLoad) checkRunning(ctx context.Context) error {
	select {
	case <-l.paused:
		return cmp.Or(context.Cause(ctx), l.err)
	default:
		return nil
	}
}

// resume waits for one batch, so that the next victim meets the neighbour at full speed.
func (l *workloadLoad) resume(ctx context.Context) error {
	<-l.paused

	if l.err == nil {
		l.err = l.measurement.Unmeasured(ctx, neighbourBatch)
	}

	if l.err != nil {
		return l.err
	}

	l.start(ctx)

	return nil
}

// finish checks the neighbour's answer.
func (l *workloadLoad) finish(ctx context.Context) error {
	l.pause()
	<-l.paused

	if l.err != nil {
		return l.err
	}

	// Only a case that has a measured step can be finished.
	if _, err := l.measurement.Batch(ctx, 0); err != nil {
		return err
	}

	_, err := l.trial.Run.Finish(ctx, l.measurement, true)

	return err
}
