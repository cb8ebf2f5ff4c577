package job

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/gorun/gorun/launcher"
)

// Interrupt is the cause of a context that a signal cancelled.
type Interrupt struct {
	Signal syscall.Signal
}

func (i Interrupt) Error() string { return "stopped by " + launcher.SignalName(i.Signal) }

// ExitStatus returns the status of a process that the signal ended.
func (i Interrupt) ExitStatus() int { return 128 + int(i.Signal) }

// ClosedPipeStatus is that of any program whose reader has gone.
const ClosedPipeStatus = 128 + int(syscall.SIGPIPE)

// IsClosedPipe reports whether an error only says that the reader of gorun's output has gone.
func IsClosedPipe(err error) bool {
	return errors.Is(err, launcher.ErrOutputClosed) || errors.Is(err, syscall.EPIPE)
}

// WithInterrupts returns a context that the signals which end a job cancel, with an [Interrupt] as its cause.
func WithInterrupts(parent context.Context) (ctx context.Context, stop func()) {
	signals := make(chan os.Signal, 1)
	// With SIGPIPE caught, a write to a closed pipe is an error, and gorun cleans up before it exits.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		select {
		case received := <-signals:
			cancel(Interrupt{received.(syscall.Signal)})
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}
