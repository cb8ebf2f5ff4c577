package job

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/gorun/gorun/rendezvous"
)

// membership is a node's link to the rest of its job: a [rendezvous.Node], or [singleNode].
type membership interface {
	// Next reports how the last attempt ended here, and returns the next round. Once the job is
	// over it returns nil, and the job's error.
	Next(ctx context.Context, port int, ending *rendezvous.Ending) (*rendezvous.Round, error)
	// Fail tells every node to stop its ranks.
	Fail(rendezvous.Ending)
	// Stops delivers other nodes' reasons to stop.
	Stops() <-chan rendezvous.Ending
}

// singleNode is the membership of a job on one node. It needs no server, which keeps start-up short.
type singleNode struct {
	round   rendezvous.Round
	policy  rendezvous.RestartPolicy
	started time.Time // when the latest attempt's ranks were to start; zero before the first
}

func newSingleNode(ranks, maxRestarts int) *singleNode {
	return &singleNode{
		round:  rendezvous.Round{NodeSizes: []int{ranks}, MasterAddr: loopback, RunID: rand.Text()},
		policy: rendezvous.RestartPolicy{MaxRestarts: maxRestarts},
	}
}

func (s *singleNode) Next(ctx context.Context, port int, ending *rendezvous.Ending) (*rendezvous.Round, error) {
	s.round.MasterPort = port

	if s.started.IsZero() {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}

		s.started = time.Now()

		return &s.round, nil
	}

	if ending == nil {
		return nil, nil
	}

	if !s.policy.Restart(ending) {
		return nil, ending
	}

	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	s.round.Attempt++
	s.round.Restarts = s.policy.Restarts
	s.round.Cause = ending.Message
	s.round.Delay = s.policy.Backoff(*ending, time.Since(s.started))
	s.started = time.Now().Add(s.round.Delay)

	return &s.round, nil
}

func (*singleNode) Fail(rendezvous.Ending) {}

func (*singleNode) Stops() <-chan rendezvous.Ending { return nil }
