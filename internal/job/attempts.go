package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// After it has stopped the job, a node waits this long beyond the ranks' grace for the other nodes to confirm.
const confirmationTimeout = 5 * time.Second

// errAttemptOver is the cause of an attempt's context once the attempt has returned.
var errAttemptOver = errors.New("the attempt is over")

// Launch is how a job spans nodes and attempts.
type Launch struct {
	Place       cluster.Place
	MaxRestarts int
	Timeout     time.Duration // for the whole job; zero for none
	// These override what ranks are told. The port counts only on one node.
	RunID, Role, MasterAddr string
	MasterPort              int
	// Terms holds the settings that every node must have alike, by the name that the user knows.
	Terms map[string]string
}

// requiring returns the launch with more settings that every node must have alike.
func (l Launch) requiring(terms ...map[string]string) Launch {
	merged := map[string]string{}
	maps.Copy(merged, l.Terms)

	for _, more := range terms {
		maps.Copy(merged, more)
	}

	l.Terms = merged

	return l
}

// AttemptFunc runs this node's part of one attempt. If another node fails, its context is
// cancelled with a *rendezvous.Ending as the cause.
type AttemptFunc func(context.Context, Placement) error

// Attempt joins the job's other nodes, and calls attempt until one succeeds or the restart policy
// gives up. It returns the job's error, whose status and message are the same on every node.
func (n *Node) Attempt(ctx context.Context, launch Launch, request Request, attempt AttemptFunc) error {
	if launch.Timeout > 0 {
		timedOut := failure.Errorf(failure.Timeout, "the job ran for longer than its --timeout of %s", launch.Timeout)

		var cancel context.CancelFunc

		ctx, cancel = context.WithTimeoutCause(ctx, launch.Timeout, timedOut)
		defer cancel()
	}

	loop := attemptLoop{node: n, launch: launch, grace: request.Grace, attempt: attempt}

	if launch.Place.MaxNodes <= 1 {
		loop.members = newSingleNode(request.Ranks, launch.MaxRestarts)

		return loop.run(ctx)
	}

	joined, err := cluster.Join(ctx, launch.Place, request.Ranks, launch.MaxRestarts, launch.Terms, n.Say)
	if err != nil {
		return err
	}
	defer joined.Close()

	loop.members = joined
	loop.store = joined.Store
	loop.launch.MasterPort = 0 // the nodes met on that port, so each round has another

	return loop.run(ctx)
}

// attemptLoop is one node's side of a job's attempts.
type attemptLoop struct {
	node    *Node
	launch  Launch
	grace   time.Duration
	attempt AttemptFunc
	members membership
	store   rendezvous.Member // zero on one node
}

func (l *attemptLoop) run(ctx context.Context) error {
	var (
		ending     *rendezvous.Ending // what this node has to tell the others of its last attempt
		attemptErr error
	)

	for {
		port, reservation, err := launcher.ReservePort()
		if err != nil {
			return err
		}

		round, jobErr := l.members.Next(ctx, port, ending)
		if round == nil {
			reservation.Close()

			return preferOwnError(l.conclude(ctx, jobErr), attemptErr)
		}

		if round.Attempt > 0 {
			l.node.Say(fmt.Sprintf("%s\ngorun: starting attempt %d (%d of %d restarts used)",
				round.Cause, round.Attempt+1, round.Restarts, l.launch.MaxRestarts))
		}

		ending, attemptErr = l.runAttempt(ctx, *round)

		reservation.Close()
	}
}

// runAttempt returns what this node has to tell the others, if anything, and the attempt's error.
func (l *attemptLoop) runAttempt(ctx context.Context, round rendezvous.Round) (*rendezvous.Ending, error) {
	placement := Placement{World: l.launch.worldOf(round), Round: round, Store: l.store, Fail: l.tellOtherNodes}
	placement.Store.Scope = fmt.Sprintf("attempt-%d/", round.Attempt)

	ctx, cancel := context.WithCancelCause(ctx)
	remoteEnding := make(chan *rendezvous.Ending, 1)

	go func() { remoteEnding <- l.exchangeStops(ctx, cancel) }()

	err := l.attempt(ctx, placement)

	cancel(errAttemptOver)

	ending := endingOf(err)
	if ending == <-remoteEnding {
		return nil, err // the node where it happened tells of it
	}

	return ending, err
}

// exchangeStops cancels the attempt if another node fails, and returns that node's ending. If the
// attempt is cancelled here first, it tells the other nodes and returns nil.
func (l *attemptLoop) exchangeStops(ctx context.Context, cancel context.CancelCauseFunc) *rendezvous.Ending {
	select {
	case ending := <-l.members.Stops():
		cancel(&ending)

		return &ending
	case <-ctx.Done():
		if cause := context.Cause(ctx); !errors.Is(cause, errAttemptOver) {
			l.tellOtherNodes(cause)
		}

		return nil
	}
}

func (l *attemptLoop) tellOtherNodes(err error) {
	l.members.Fail(*endingOf(err))
}

// conclude returns the job's error. A node that was interrupted while it waited for a round first
// tells the other nodes, and waits for their ranks to end.
func (l *attemptLoop) conclude(ctx context.Context, err error) error {
	_, isAgreed := errors.AsType[*rendezvous.Ending](err)
	_, isAlone := l.members.(*singleNode)

	if err == nil || isAgreed || isAlone {
		return err
	}

	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), l.grace+confirmationTimeout, err)
	defer cancel()

	l.tellOtherNodes(err)

	if _, agreed := l.members.Next(ctx, 0, nil); agreed != nil {
		return agreed
	}

	return err
}

// preferOwnError returns the job's error as a failure. If it began on this node, the attempt's own
// error says the same, and still has its kind, rank and cause.
func preferOwnError(jobErr, attemptErr error) error {
	if jobErr == nil {
		return nil
	}

	if attemptErr == nil {
		return asFailure(jobErr)
	}

	agreed := endingOf(jobErr)
	own := endingOf(attemptErr)

	// Several nodes may lose their output at once, and each of those ends in silence.
	sameCause := own.Message == agreed.Message || IsClosedPipe(attemptErr)
	if sameCause && own.Status == agreed.Status {
		return asFailure(attemptErr)
	}

	return asFailure(jobErr)
}
