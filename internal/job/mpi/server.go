package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// A rank's channel closes a moment before the launcher learns how the rank died. Its death explains
// more than the closed channel does, so the server waits this long for that news.
const exitNoticeDelay = 500 * time.Millisecond

// Server serves PMI-1 to this node's ranks, over one socket pair each.
type Server struct {
	// RankChannels holds each local rank's end, to become its descriptor 3.
	RankChannels []*os.File

	pmi        *rendezvous.PMI
	otherNodes *rendezvous.Client // nil until a rank has needed the other nodes
	channels   []*os.File         // our ends
	firstRank  int

	cancel   context.CancelFunc
	serving  sync.WaitGroup
	failures chan error
}

// NewServer makes the ranks' channels. In a job of several nodes, MPI reaches the others through the store.
// If required is set, a rank that ends without having spoken PMI is a failure.
func NewServer(world launcher.World, round rendezvous.Round, store rendezvous.Member, required bool) (*Server, error) {
	server := &Server{firstRank: world.FirstRank, cancel: func() {}, failures: make(chan error, 1)}

	if world.Nodes == 1 {
		round = rendezvous.Round{NodeSizes: []int{world.Size}}
	}

	server.pmi = rendezvous.NewPMI(round, nil)
	server.pmi.Required = required

	if world.Nodes > 1 {
		store.Rank = world.Node
		store.Size = world.Nodes
		server.pmi.Connect = func(ctx context.Context) (_ *rendezvous.Client, err error) {
			server.otherNodes, err = rendezvous.Dial(ctx, store)

			return server.otherNodes, err
		}
	}

	for range world.LocalSize {
		ours, theirs, err := launcher.SocketPair()
		if err != nil {
			return nil, errors.Join(err, server.Close())
		}

		server.channels = append(server.channels, ours)
		server.RankChannels = append(server.RankChannels, theirs)
	}

	return server, nil
}

// SetAppNumbers says which of the job's programs each rank runs, by global rank. Call it before [Server.Serve].
func (s *Server) SetAppNumbers(appNumberOf func(rank int) int) { s.pmi.AppNumber = appNumberOf }

// Serve begins to answer the ranks, which have been started. It returns at once.
func (s *Server) Serve(ctx context.Context, ranks *launcher.Job) {
	ctx, s.cancel = context.WithCancel(ctx)

	for local, channel := range s.channels {
		s.serving.Go(func() { s.serveRank(ctx, s.firstRank+local, channel, ranks) })
	}
}

func (s *Server) serveRank(ctx context.Context, rank int, channel *os.File, ranks *launcher.Job) {
	err := s.pmi.Serve(ctx, rank, channel)
	if err == nil || ctx.Err() != nil {
		return
	}

	host := launcher.Hostname()
	failed := failure.New(failure.RankFailed, fmt.Errorf("rank %d on %s %w", rank, host, err)).At(rank, host)

	if abort, aborted := errors.AsType[*rendezvous.AbortError](err); aborted {
		failed.Status = abort.Code & 0xff // as exit() would cut it; 0 leaves the status at 1
	} else {
		select {
		case <-ranks.Ending():
		case <-time.After(exitNoticeDelay):
		}
	}

	select {
	case s.failures <- failed:
	default: // the first failure is the job's
	}
}

// Failures delivers a rank's call to MPI_Abort, or its breach of the protocol.
func (s *Server) Failures() <-chan error { return s.failures }

// LastFailure reads what the ranks sent before they ended, and returns the failure that it shows, if any.
func (s *Server) LastFailure() error {
	for _, channel := range s.channels {
		// A process that a rank left behind may hold the other end open.
		_ = channel.SetReadDeadline(time.Now().Add(exitNoticeDelay))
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

	// The ranks' ends are closed already, unless the ranks were never started.
	for local := range s.channels {
		s.channels[local].Close()
		s.RankChannels[local].Close()
	}

	s.serving.Wait()

	if s.otherNodes != nil {
		s.otherNodes.Close()
	}

	return nil
}
