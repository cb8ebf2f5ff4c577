package predict

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
)

const (
	// maxLineBytes holds a list of every rank of a large job.
	maxLineBytes = 16 << 20
	// drainTime is how long a connection may stay open once its rank has ended, or a second has been made.
	drainTime = 2 * time.Second
)

// server reads the rank's socket for one session.
type server struct {
	socket   string
	listener net.Listener
	cancel   context.CancelCauseFunc
	stall    *time.Timer
	serving  sync.WaitGroup

	mutex      sync.Mutex
	connection net.Conn // the latest
	err        error    // the first
}

// startSession returns a session that is ready for the rank, and a context that ends when the rank must.
func (p *Prediction) startSession(ctx context.Context, m *measurement) (*session, context.Context, error) {
	dir, err := p.node.Scratch.Subdir()
	if err != nil {
		return nil, nil, err
	}

	s := newSession(m)
	s.isWorkload = p.Workload != nil
	s.socket = filepath.Join(dir, "predict")

	s.listener, err = net.Listen("unix", s.socket)
	if err != nil {
		return nil, nil, err
	}

	ctx, s.cancel = context.WithCancelCause(ctx)
	s.stall = time.AfterFunc(p.Stall, func() {
		s.end(failure.Errorf(failure.Stall, "%s made no collective and no step for %s; it may be waiting for another "+
			"rank through a store, a socket or a file; raise --stall-timeout if it needs longer", p.Name(), p.Stall))
	})

	if s.isWorkload {
		s.stall.Stop() // the harness watches a workload
	}

	s.serving.Go(func() { s.accept(p.Stall) })

	return s, ctx, nil
}

// accept serves one process after another, as a shell script may run them. Two at once are two ranks.
func (s *session) accept(stall time.Duration) {
	isFree := make(chan struct{}, 1)
	isFree <- struct{}{}

	for {
		connection, err := s.listener.Accept()
		if err != nil {
			return
		}

		select {
		case <-isFree:
		case <-time.After(drainTime):
			s.end(refusal("it starts ranks of its own; make it a script of one rank, as for torchrun"))
			connection.Close()

			return
		}

		s.mutex.Lock()
		s.connection = connection
		s.mutex.Unlock()

		s.serving.Go(func() {
			s.serve(connection, stall)
			isFree <- struct{}{}
		})
	}
}

func (s *session) serve(connection net.Conn, stall time.Duration) {
	defer connection.Close()

	lines := bufio.NewScanner(connection)
	lines.Buffer(nil, maxLineBytes)

	for lines.Scan() {
		if !s.isWorkload {
			s.stall.Reset(stall)
		}

		reply, err := s.handle(lines.Text())
		if err != nil {
			// The connection stays open, so that the rank is ended by gorun and prints no error of its own.
			s.end(err)

			continue
		}

		if reply != "" {
			fmt.Fprintln(connection, reply)
		}
	}
}

// end stops the rank. Any reason but errFinished fails the session.
func (s *server) end(reason error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	if !errors.Is(reason, errFinished) {
		s.err = cmp.Or(s.err, reason)
	}

	// The rank ends by itself after running out of memory, and its own message says where.
	if errors.Is(reason, errOutOfMemory) {
		return
	}

	// On SIGTERM a training script may save a checkpoint or requeue its job, and a shell runs its traps.
	kill := failure.New(failure.Other, reason)
	kill.Signal = syscall.SIGKILL
	s.cancel(kill)
}

// close reads what the rank wrote before it ended, and returns why the session failed, if it did.
func (s *server) close() error {
	// A connection that was made just before the rank ended may still be waiting to be accepted.
	const acceptTime = 20 * time.Millisecond

	_ = s.listener.(*net.UnixListener).SetDeadline(time.Now().Add(acceptTime))

	giveUp := time.AfterFunc(drainTime, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()

		if s.connection != nil {
			s.connection.Close()
		}
	})

	s.serving.Wait()
	giveUp.Stop()
	s.stall.Stop()
	s.listener.Close()
	s.cancel(nil)
	os.RemoveAll(filepath.Dir(s.socket))

	s.mutex.Lock()
	defer s.mutex.Unlock()

	return s.err
}
