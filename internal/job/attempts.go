package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// Launch is how a job spans nodes and attempts.
type Launch struct {
	Place       cluster.Place
	MaxRestarts int
	Timeout     time.Duration // for the whole job; zero for none
	// These override what ranks are told. A port counts only on one node.
	RunID, Role, MasterAddr string
	MasterPort              int
	// Terms holds what every node must have been asked alike, by the name that the user knows.
	Terms map[string]string
}

// Placement is a node's place in one attempt.
type Placement struct {
	World launcher.World
	Round rendezvous.Round
	// Store reaches the job's store, under a scope that no other attempt has. It is zero on one node.
	Store rendezvous.Member
	// Fail, if not nil, tells the other nodes of a failure before this one's ranks have all ended.
	Fail func(error)
}

// Resized returns the place of one of several jobs within the attempt, whose failure is its own affair.
func (p Placement) Resized(nodeSizes []int) Placement {
	p.World, p.Round.NodeSizes, p.Fail = sized(p.World, nodeSizes), nodeSizes, nil
	return p
}

// membership is the coordinator of several nodes, or its stand-in for one.
type membership interface {
	Next(ctx context.Context, port int, ending *rendezvous.Ending) (*rendezvous.Round, error)
	Fail(rendezvous.Ending)
	Stops() <-chan rendezvous.Ending
}

// solo needs no server, which keeps a single node's start short.
type solo struct {
	round       rendezvous.Round
	maxRestarts int
	begun       bool
}

func (s *solo) Next(ctx context.Context, port int, ending *rendezvous.Ending) (*rendezvous.Round, error) {
	switch {
	case !s.begun && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case s.begun && ending == nil:
		return nil, nil
	case s.begun && (ending.Final || s.round.Restarts == s.maxRestarts || ctx.Err() != nil):
		return nil, ending
	case s.begun:
		s.round.Attempt, s.round.Restarts, s.round.Cause = s.round.Attempt+1, s.round.Restarts+1, ending.Message
	}
	s.begun, s.round.MasterPort = true, port
	return &s.round, nil
}

func (*solo) Fail(rendezvous.Ending)          {}
func (*solo) Stops() <-chan rendezvous.Ending { return nil }

// endingOf says what an attempt's error means for the job. Only a rank's failure or stall is worth a restart.
func endingOf(err error) *rendezvous.Ending {
	if ending, is := errors.AsType[*rendezvous.Ending](err); is || err == nil {
		return ending
	}
	ending := &rendezvous.Ending{Status: failure.Status(err), Message: err.Error(), Final: true}
	if interrupt, is := errors.AsType[Interrupt](err); is {
		ending.Signal = int(interrupt.Signal)
	} else if IsClosedPipe(err) {
		ending.Status, ending.Message = ClosedPipeStatus, "the job's output was closed on "+launcher.Hostname()
	} else if _, is := errors.AsType[*launcher.Failure](err); is {
		ending.Final = false
	}
	return ending
}

// Attempt runs attempt on this node, once for each of the job's attempts, and returns the job's
// verdict, which is the same on every node. The context that attempt gets is cancelled, with a
// *rendezvous.Ending as its cause, if another node fails.
func (n *Node) Attempt(ctx context.Context, launch Launch, spec Request, attempt func(context.Context, Placement) error) error {
	if launch.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, launch.Timeout, failure.Errorf(failure.Timeout, "the job ran for longer than its --timeout of %s", launch.Timeout))
		defer cancel()
	}
	var members membership = &solo{maxRestarts: launch.MaxRestarts, round: rendezvous.Round{NodeSizes: []int{spec.Ranks}, MasterAddr: loopback, RunID: rand.Text()}}
	var store rendezvous.Member
	if launch.Place.MaxNodes > 1 {
		joined, err := cluster.Join(ctx, launch.Place, spec.Ranks, launch.MaxRestarts, launch.Terms, n.Say)
		if err != nil {
			return err
		}
		defer joined.Close()
		members, store, launch.MasterPort = joined, joined.Store, 0
	}
	var ending *rendezvous.Ending
	var own error
	for {
		port, reservation, err := launcher.ReservePort()
		if err != nil {
			return err
		}
		round, err := members.Next(ctx, port, ending)
		if round == nil {
			reservation.Close()
			if err = conclude(ctx, members, err, spec.Grace); IsClosedPipe(own) && failure.Status(err) == ClosedPipeStatus {
				return own // only the other nodes need to be told
			}
			return err
		}
		if round.Attempt > 0 {
			n.Say(fmt.Sprintf("%s\ngorun: starting attempt %d (%d of %d restarts used)", round.Cause, round.Attempt+1, round.Restarts, launch.MaxRestarts))
		}
		store.Scope = fmt.Sprintf("attempt-%d/", round.Attempt)
		ending, own = runAttempt(ctx, members, Placement{World: worldOf(*round, launch), Round: *round, Store: store}, attempt)
		reservation.Close()
	}
}

// conclude lets a node that was interrupted tell the others, and hear the verdict when their ranks have ended.
func conclude(ctx context.Context, members membership, verdict error, grace time.Duration) error {
	if _, isVerdict := errors.AsType[*rendezvous.Ending](verdict); verdict == nil || isVerdict {
		return verdict
	}
	own := endingOf(verdict)
	if _, alone := members.(*solo); !alone {
		last, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), grace+5*time.Second, own)
		defer cancel()
		members.Fail(*own)
		_, verdict = members.Next(last, 0, nil)
	}
	return cmp.Or(verdict, error(own))
}

// runAttempt returns what this node has to tell the others, and the attempt's own error.
func runAttempt(ctx context.Context, members membership, placement Placement, attempt func(context.Context, Placement) error) (*rendezvous.Ending, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	var elsewhere *rendezvous.Ending
	go func() {
		defer close(watched)
		select {
		case ending := <-members.Stops():
			elsewhere = &ending
			cancel(elsewhere)
		case <-ctx.Done():
			if _, isOurs := errors.AsType[attemptOver](context.Cause(ctx)); !isOurs {
				members.Fail(*endingOf(context.Cause(ctx)))
			}
		}
	}()
	placement.Fail = func(err error) { members.Fail(*endingOf(err)) }
	err := attempt(ctx, placement)
	ending := endingOf(err)
	cancel(attemptOver{})
	if <-watched; ending == elsewhere {
		return nil, err // it is another node's to tell
	}
	return ending, err
}

type attemptOver struct{}

func (attemptOver) Error() string { return "the attempt is over" }

func worldOf(round rendezvous.Round, launch Launch) launcher.World {
	world := launcher.World{
		Node:       round.Node,
		MasterAddr: cmp.Or(launch.MasterAddr, round.MasterAddr), MasterPort: cmp.Or(launch.MasterPort, round.MasterPort),
		RunID: cmp.Or(launch.RunID, round.RunID), Role: launch.Role, Attempt: round.Attempt, MaxRestarts: launch.MaxRestarts,
	}
	return sized(world, round.NodeSizes)
}

func sized(world launcher.World, nodeSizes []int) launcher.World {
	world.LocalSize, world.Nodes, world.Size, world.FirstRank = nodeSizes[world.Node], len(nodeSizes), 0, 0
	for node, size := range nodeSizes {
		if world.Size += size; node < world.Node {
			world.FirstRank += size
		}
	}
	return world
}
