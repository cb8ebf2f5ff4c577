package remote

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
)

const (
	// agreementTimeout is how long the other nodes have to end by themselves, after one has ended with a failure
	// that the rendezvous should have told them of.
	agreementTimeout = 5 * time.Second
	// suspendTimeout is how long Ctrl-Z waits for its signal to be on its way to the hosts.
	suspendTimeout = time.Second
)

// monitor waits for a job's hosts, passes signals on to them, and decides on the job's error.
type monitor struct {
	conns   []*connection
	dropAll func()

	ended        chan error // once for each connection
	outputErrors chan error

	err        error
	isStopping bool // the nodes have been told to stop, so their errors from now on only follow from that
	interrupts int
}

func newMonitor(conns []*connection, dropAll func()) *monitor {
	return &monitor{
		conns:        conns,
		dropAll:      dropAll,
		ended:        make(chan error, len(conns)),
		outputErrors: make(chan error, 1),
	}
}

func (m *monitor) start(out *output, in *input) {
	for _, conn := range m.conns {
		go func() { m.ended <- conn.serve(out, in) }()
	}
}

// reportOutputError is safe for concurrent use.
func (m *monitor) reportOutputError(err error) {
	select {
	case m.outputErrors <- err:
	default: // the job is ending already
	}
}

// wait returns the job's error once every connection has ended. Each agent bounds its own shutdown, and the
// heartbeats bound the wait for one that is lost.
func (m *monitor) wait(ctx context.Context) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT)

	defer signal.Stop(signals)

	cancelled := ctx.Done()

	var agreementOver <-chan time.Time

	for running := len(m.conns); running > 0; {
		select {
		case err := <-m.ended:
			running--

			m.recordExit(err)

			if err != nil && agreementOver == nil {
				agreementOver = time.After(agreementTimeout)
			}
		case <-agreementOver:
			m.stop(m.err)
		case err := <-m.outputErrors:
			m.stop(err)
		case <-cancelled:
			cancelled = nil

			m.stop(context.Cause(ctx))
		case received := <-signals:
			m.relay(received.(syscall.Signal))
		}
	}

	// The last output may have failed just before its host ended.
	if m.err == nil && len(m.outputErrors) > 0 {
		return <-m.outputErrors
	}

	return m.err
}

// recordExit takes a node's error as the job's if it is the first, or says more than another node's report of it.
func (m *monitor) recordExit(err error) {
	if err == nil || m.isStopping {
		return
	}

	if m.err == nil || failure.Is(m.err, failure.Remote) {
		m.err = err
	}

	// The other nodes would wait for this one to join, or to be replaced.
	if isOneHosts(err) {
		m.stop(err)
	}
}

// stop tells every node to end. The cause becomes the job's error, unless it has one.
func (m *monitor) stop(cause error) {
	if m.err == nil {
		m.err = cause
	}

	if m.isStopping {
		return
	}

	m.isStopping = true

	if interrupted, isFailure := errors.AsType[*failure.Error](cause); isFailure && interrupted.Signal != 0 {
		m.signalAll(interrupted.Signal)
	} else {
		m.signalAll(syscall.SIGTERM)
	}
}

func (m *monitor) relay(received syscall.Signal) {
	switch received {
	case syscall.SIGINT:
		// The first Ctrl-C ends the job's context. The second does not wait for the ranks, which die with their agents.
		m.interrupts++
		if m.interrupts > 1 {
			m.dropAll()
		}
	case syscall.SIGTSTP:
		m.signalAll(received)
		m.suspend()
	default:
		m.signalAll(received)
	}
}

func (m *monitor) signalAll(signal syscall.Signal) {
	for _, conn := range m.conns {
		conn.link.send(order{Signal: signal})
	}
}

// suspend stops this process, once ssh has its last orders.
func (m *monitor) suspend() {
	ctx, cancel := context.WithTimeout(context.Background(), suspendTimeout)
	defer cancel()

	for _, conn := range m.conns {
		_ = conn.orders.Flush(ctx) // a connection that is stuck will be reported as lost
	}

	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always stop itself
}
