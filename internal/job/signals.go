package job

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
)

// WithInterrupts returns a context that is cancelled by the signals that end a job. Its cause is
// then a failure of kind [failure.Interrupted].
//
// The signals stay caught until the process exits, so that a late one cannot replace the job's exit status.
func WithInterrupts(parent context.Context) context.Context {
	// With SIGPIPE caught, a write to a closed pipe is an error, and gorun cleans up before it exits.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, stopSignals()...)

	ctx, cancel := context.WithCancelCause(parent)

	go func() {
		received := <-signals
		cancel(interruptedBy(received.(syscall.Signal)))
	}()

	return ctx
}

// stopSignals returns the signals that end a job.
func stopSignals() []os.Signal {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}

	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores it
		signals = append(signals, syscall.SIGHUP)
	}

	return signals
}

func interruptedBy(received syscall.Signal) error {
	interrupted := failure.New(failure.Interrupted, errors.New("stopped by "+launcher.SignalName(received)))
	interrupted.Signal = received

	return interrupted
}

// signalRelay passes gorun's signals on to ranks, which are in a session of their own that the
// terminal does not reach. One relay serves all of a node's jobs, so that Ctrl-Z stops every one of
// them before it stops gorun.
type signalRelay struct {
	// hurry is cancelled by a second Ctrl-C, which ends every wait for something to shut down.
	hurry      context.Context
	startHurry context.CancelFunc
	// staysAwake keeps gorun itself running while its ranks are suspended, to hear from another host when to continue.
	staysAwake   atomic.Bool
	hasSuspended atomic.Bool // its ranks, and not yet continued them

	mu         sync.Mutex
	monitors   map[*monitor]struct{} // nil until the first job starts
	interrupts int
}

func newSignalRelay() *signalRelay {
	r := &signalRelay{}
	r.hurry, r.startHurry = context.WithCancel(context.Background())

	return r
}

func (r *signalRelay) add(m *monitor) {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.monitors == nil {
		r.listen()
	}

	r.monitors[m] = struct{}{}
}

func (r *signalRelay) remove(m *monitor) {
	r.mu.Lock()
	defer r.mu.Unlock()

	delete(r.monitors, m)
}

// listen starts the relay's goroutine, which lasts as long as the process. The caller holds r.mu.
func (r *signalRelay) listen() {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGINT, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH)

	r.monitors = map[*monitor]struct{}{}

	go func() {
		for received := range signals {
			r.relay(received.(syscall.Signal))
		}
	}()
}

func (r *signalRelay) relay(received syscall.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()

	switch received {
	case syscall.SIGINT:
		// The first Ctrl-C cancels the job's context. The second does not wait for the ranks.
		r.interrupts++
		if r.interrupts > 1 {
			r.startHurry()

			for m := range r.monitors {
				m.ranks.Stop(syscall.SIGKILL)
			}
		}

	case syscall.SIGTSTP:
		r.hasSuspended.Store(true)
		r.signalPrograms(syscall.SIGSTOP)

		if !r.staysAwake.Load() {
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always stop itself
		}

	case syscall.SIGCONT:
		r.hasSuspended.Store(false)
		r.signalPrograms(received)

	default:
		r.signalPrograms(received)
	}
}

// signalPrograms leaves a workload's ranks alone: a signal in a timed step would spoil the measurement.
func (r *signalRelay) signalPrograms(received syscall.Signal) {
	isUserSignal := received == syscall.SIGUSR1 || received == syscall.SIGUSR2

	for m := range r.monitors {
		if !m.isProgram() {
			continue
		}

		if isUserSignal && m.request.Interposer.Name == "hami" {
			m.node.Log.Warn("HAMi takes this signal over: SIGUSR2 suspends CUDA calls until SIGUSR1",
				"signal", launcher.SignalName(received))
		}

		m.ranks.Signal(received)
	}
}
