package mpi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/mpi/pmixhost"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// A rank's channel closes a moment before the launcher learns how the rank died. Its death explains
// more than the closed channel does, so the server waits this long for that news.
const exitNoticeDelay = 500 * time.Millisecond

// Server serves this node's ranks: PMI-1 over one socket pair each, and PMIx on one port.
type Server struct {
	// RankChannels holds each local rank's end, to become its descriptor 3.
	RankChannels []*os.File

	job        Job
	pmi        *rendezvous.PMI
	otherNodes *rendezvous.Client // nil until a rank has needed the other nodes
	channels   []func() *os.File  // our ends
	pmix       *pmixGateway

	ranks    *launcher.Job // nil until Serve is called
	cancel   context.CancelFunc
	serving  sync.WaitGroup
	failures chan error
}

// NewServer makes the ranks' channels. In a job of several nodes, MPI reaches the others through the store.
func NewServer(job Job) (*Server, error) {
	world := job.World
	if world.Nodes == 1 {
		job.Round = rendezvous.Round{NodeSizes: []int{world.Size}}
		job.Store = rendezvous.Member{}
	}

	server := &Server{job: job, cancel: func() {}, failures: make(chan error, 1)}
	namespace := newNamespace(job)
	server.pmix = openPMIxGateway(job, namespace)

	server.pmi = rendezvous.NewPMI(job.Round, nil)
	server.pmi.JobName = namespace
	server.pmi.Required = job.IsOpenMPI
	server.pmi.AppNumber = job.AppNumber

	if world.Nodes > 1 {
		store := job.Store
		store.Rank = world.Node
		store.Size = world.Nodes
		server.pmi.Connect = func(ctx context.Context) (_ *rendezvous.Client, err error) {
			server.otherNodes, err = rendezvous.Dial(ctx, store)

			return server.otherNodes, err
		}
	}

	for range world.LocalSize {
		ours, theirs, err := launcher.LazySocketPair()
		if err != nil {
			return nil, errors.Join(err, server.Close())
		}

		server.channels = append(server.channels, ours)
		server.RankChannels = append(server.RankChannels, theirs)
	}

	return server, nil
}

// Endpoint returns where ranks reach PMIx.
func (s *Server) Endpoint() Endpoint { return s.pmix.endpoint }

// Serve answers the ranks once they have started. It returns at once.
func (s *Server) Serve(ctx context.Context, ranks *launcher.Job) {
	s.ranks = ranks
	ctx, s.cancel = context.WithCancel(ctx)

	s.serving.Go(func() {
		for local, channel := range s.channels {
			// PID waits until the ranks have started. Watching their channels before that would slow the starts.
			ranks.Processes[local].PID()
			s.serving.Go(func() { s.serveRank(ctx, s.job.World.FirstRank+local, channel()) })
		}
	})

	s.pmix.serve(ranks, s.helperReported)
}

func (s *Server) serveRank(ctx context.Context, rank int, channel *os.File) {
	err := s.pmi.Serve(ctx, rank, channel)
	if err == nil {
		// Serve also stops at a line that is too long for PMI. The script that wrote it must not block.
		_, _ = io.Copy(io.Discard, channel)
		channel.Close() // doing so here shortens gorun's exit

		return
	}

	usedPMIx := errors.Is(err, rendezvous.ErrNeverJoined) && s.pmix.isInUse.Load()
	if usedPMIx || ctx.Err() != nil {
		return
	}

	failed := rankFailure(rank, err)

	if abort, aborted := errors.AsType[*rendezvous.AbortError](err); aborted {
		failed.Status = abort.Status() // 0 leaves the status at 1
	} else {
		s.awaitExitNotice()
	}

	s.fail(failed)
}

// helperReported turns a problem with PMIx into the attempt's failure.
func (s *Server) helperReported(report pmixhost.Report) {
	if report.Rank == failure.NoRank {
		host := launcher.Hostname()
		s.fail(failure.New(failure.Other, fmt.Errorf("on %s: %s", host, report.Problem)).At(failure.NoRank, host))

		return
	}

	failed := rankFailure(report.Rank, errors.New(report.Problem))
	failed.Status = report.Status

	s.awaitExitNotice()
	s.fail(failed)
}

func rankFailure(rank int, predicate error) *failure.Error {
	host := launcher.Hostname()

	return failure.New(failure.RankFailed, fmt.Errorf("rank %d on %s %w", rank, host, predicate)).At(rank, host)
}

func (s *Server) awaitExitNotice() {
	select {
	case <-s.ranks.Ending():
	case <-time.After(exitNoticeDelay):
	}
}

func (s *Server) fail(err error) {
	select {
	case s.failures <- err:
	default: // the first failure is the job's
	}
}

// Failures delivers a rank's call to MPI_Abort, or its breach of the protocol.
func (s *Server) Failures() <-chan error { return s.failures }

// LastFailure reads what the ranks sent before they ended, and returns the failure that it shows, if any.
func (s *Server) LastFailure() error {
	s.pmix.close()

	for _, channel := range s.channels {
		// A process that a rank left behind may hold the other end open.
		_ = channel().SetReadDeadline(time.Now().Add(exitNoticeDelay))
	}

	served := make(chan struct{})

	go func() {
		s.serving.Wait()
		close(served)
	}()

	select {
	case <-served:
	case <-time.After(2 * exitNoticeDelay): // a request is still waiting for other nodes
	}

	select {
	case failed := <-s.failures:
		return failed
	default:
		return nil
	}
}

// Close ends the service.
func (s *Server) Close() error {
	s.cancel()
	s.pmix.close()

	// The ranks' ends are closed already, unless the ranks were never started.
	for local := range s.channels {
		s.channels[local]().Close()
		s.RankChannels[local].Close()
	}

	s.serving.Wait()

	if s.otherNodes != nil {
		s.otherNodes.Close()
	}

	return nil
}
