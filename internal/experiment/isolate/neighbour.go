package isolate

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/gorun/gorun/internal/measure/harness"
)

// neighbourBatch is long compared with the gap between batches, in which the neighbour is idle.
const neighbourBatch = 200 * time.Millisecond

// backgroundLoad keeps a neighbour's case running while victims are measured.
type backgroundLoad struct {
	name        string
	measurement *harness.Measurement

	pause  func()        // takes effect after the current batch
	paused chan struct{} // closed once no batch is running
	err    error         // may be read only while paused
}

// whileRunning runs a neighbour in the background during work, and then checks the neighbour's answer.
func whileRunning(ctx context.Context, neighbour tenant, work func(*backgroundLoad) error) error {
	run := neighbour.trial.Run
	load := &backgroundLoad{name: neighbour.name}

	measurement, err := run.Begin(ctx, neighbour.caseName, harness.Goal{Steps: harness.MaxSteps})
	if err != nil {
		return load.blame(err)
	}

	load.measurement = measurement
	load.start(ctx)

	errWork := work(load)

	load.pause()
	<-load.paused

	if err := cmp.Or(errWork, load.blame(load.err)); err != nil {
		return err
	}

	// Only a case that has a measured step can be finished.
	if _, err := measurement.Batch(ctx, 0); err != nil {
		return load.blame(err)
	}

	_, err = run.Finish(ctx, measurement, true)

	return load.blame(err)
}

// blame names the neighbour in an error. It returns nil for nil.
func (l *backgroundLoad) blame(err error) error {
	if err == nil {
		return nil
	}

	return fmt.Errorf("neighbour %s: %w", l.name, err)
}

// start runs batches until the load is paused or one fails.
func (l *backgroundLoad) start(ctx context.Context) {
	running, pause := context.WithCancel(ctx)
	paused := make(chan struct{})

	l.pause = pause
	l.paused = paused

	go func() {
		defer close(paused)

		for l.err == nil && running.Err() == nil {
			l.err = l.measurement.Unmeasured(ctx, neighbourBatch)
		}
	}()
}

// checkRunning returns why the neighbour has stopped, if it has. A victim that was measured
// meanwhile ran partly alone.
func (l *backgroundLoad) checkRunning(ctx context.Context) error {
	select {
	case <-l.paused:
		return cmp.Or(context.Cause(ctx), l.blame(l.err))
	default:
		return nil
	}
}

// resume restarts a load that was paused. It waits for one batch, so that the next victim meets
// the neighbour at full speed.
func (l *backgroundLoad) resume(ctx context.Context) error {
	<-l.paused

	if l.err == nil {
		l.err = l.measurement.Unmeasured(ctx, neighbourBatch)
	}

	if l.err != nil {
		return l.blame(l.err)
	}

	l.start(ctx)

	return nil
}
