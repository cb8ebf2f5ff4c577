package isolate

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/harness"
)

// neighbourBatch is long beside the call between batches, in which the neighbour rests.
const neighbourBatch = 200 * time.Millisecond

// neighbour is a case that runs in the background.
type neighbour struct {
	name        string
	measurement *harness.Measurement
	pause       func() // after the batch under way
	paused      chan struct{}
	err         error // may be read once paused
}

// during keeps a case running while work is done, and then checks its answer.
func during(ctx context.Context, run *job.Run, name, label string, work func(*neighbour) error) error {
	n := &neighbour{name: label}
	var errWork error
	if n.measurement, n.err = run.Begin(ctx, name, harness.Goal{Steps: harness.MaxSteps}); n.err == nil {
		n.start(ctx)
		errWork = work(n)
		n.pause()
		<-n.paused
	}
	if errWork == nil && n.err == nil {
		if _, n.err = n.measurement.Batch(ctx, 0); n.err == nil {
			_, n.err = run.Finish(ctx, n.measurement, true)
		}
	}
	return cmp.Or(errWork, n.failure())
}

func (n *neighbour) failure() error {
	if n.err == nil {
		return nil
	}
	return fmt.Errorf("neighbour %s: %w", n.name, n.err)
}

func (n *neighbour) start(ctx context.Context) {
	working, pause := context.WithCancel(ctx)
	paused := make(chan struct{})
	n.pause, n.paused = pause, paused
	go func() {
		defer close(paused)
		for n.err == nil && working.Err() == nil {
			n.err = n.measurement.Unmeasured(ctx, neighbourBatch)
		}
	}()
}

// checkRunning returns why the neighbour has stopped, if it has. What was measured meanwhile ran partly alone.
func (n *neighbour) checkRunning(ctx context.Context) error {
	select {
	case <-n.paused:
		return cmp.Or(context.Cause(ctx), n.failure())
	default:
		return nil
	}
}

// resume follows a pause.
func (n *neighbour) resume(ctx context.Context) error {
	if <-n.paused; n.err == nil {
		n.err = n.measurement.Unmeasured(ctx, neighbourBatch) // so that the next victim meets it at full speed
	}
	if n.err != nil {
		return n.failure()
	}
	n.start(ctx)
	return nil
}
