package cli

// This file writes gorun's own output in such a way that a reader who takes none of it, such as a pager
// or a hung ssh, cannot keep a signal or --timeout from ending gorun.

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
)

// readerPatience is how long a stuck reader may delay a job, or the exit of a command that has been stopped.
const readerPatience = time.Second

// messageWriter writes to standard error. A job never waits long for it: what the reader does not take is queued.
type messageWriter struct {
	queue *launcher.OutputQueue
}

// Write waits for a reader that is keeping up, so that the message stays in order with other output.
func (w messageWriter) Write(data []byte) (int, error) {
	isKeepingUp := w.queue.IsIdle()

	n, err := w.queue.Write(data)
	if err != nil || !isKeepingUp {
		return n, err
	}

	ctx, cancel := context.WithTimeout(context.Background(), readerPatience)
	defer cancel()

	if err := w.queue.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return n, err
	}

	return n, nil
}

// flush waits for the reader to take the last messages of a command that ended with this error.
func (w messageWriter) flush(ctx context.Context, commandErr error) {
	ctx, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()

	// When a job is ended from another node, nobody may be there to signal this one.
	if failure.Is(commandErr, failure.Remote) {
		stopWaiting()
	}

	_ = flushUntilStopped(ctx, w.queue) // there is nowhere left to report it
}

// resultWriter writes to standard output. Like any program, it waits for the reader, until the command is stopped.
type resultWriter struct {
	ctx   context.Context
	queue *launcher.OutputQueue
}

func newResultWriter(ctx context.Context, stdout io.Writer) resultWriter {
	return resultWriter{ctx: ctx, queue: launcher.NewOutputQueue(stdout)}
}

func (w resultWriter) Write(data []byte) (int, error) {
	// An earlier write has given up on the reader already.
	if w.ctx.Err() != nil && !w.queue.IsIdle() {
		return 0, context.Cause(w.ctx)
	}

	if _, err := w.queue.Write(data); err != nil {
		return 0, err
	}

	if err := flushUntilStopped(w.ctx, w.queue); err != nil {
		return 0, err
	}

	return len(data), nil
}

// flushUntilStopped waits for the queue's reader until readerPatience after ctx ends, and then returns ctx's cause.
func flushUntilStopped(ctx context.Context, queue *launcher.OutputQueue) error {
	if err := queue.Flush(ctx); ctx.Err() == nil {
		return err
	}

	lastChance, cancel := context.WithTimeoutCause(context.Background(), readerPatience, context.Cause(ctx))
	defer cancel()

	return queue.Flush(lastChance)
}
