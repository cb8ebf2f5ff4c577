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

// cleanupAllowance is the time, beyond its ranks' grace, that a node may need to be ready for another attempt.
const cleanupAllowance = time.Minute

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

	// isProgram says that the ranks may expect the --master-port for themselves, as under torchrun.
	isProgram bool
}

// CheckSwap refuses swap for a job of several nodes. Each node would swap on its own, and a rank that
// is off its GPU keeps the others waiting in a collective, on GPUs that they cannot give up.
func (l Launch) CheckSwap(isAsked bool) error {
	if isAsked && l.Place.MaxNodes > 1 {
		return failure.Usagef("--gpu-swap is for a job of one node, since nodes cannot swap together; leave it out")
	}

	return nil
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

// TimedOut returns the failure of a job that has reached its --timeout.
func TimedOut(timeout time.Duration) error {
	return failure.Errorf(failure.Timeout, "the job ran for longer than its --timeout of %s", timeout)
}

// AttemptFunc runs this node's part of one attempt. If another node fails, its context is
// cancelled with a *rendezvous.Ending as the cause.
type AttemptFunc func(context.Context, Placement) error

// Attempt joins the job's other nodes, and calls attempt until one succeeds or the restart policy
// gives up. It returns the job's error, whose status and message are the same on every node.
func (n *Node) Attempt(ctx context.Context, launch Launch, request Request, attempt AttemptFunc) error {
	if err := launch.CheckSwap(request.Limits.Swap); err != nil {
		return err
	}

	if launch.Timeout > 0 {
		var cancel context.CancelFunc

		ctx, cancel = context.WithTimeoutCause(ctx, launch.Timeout, TimedOut(launch.Timeout))
		defer cancel()
	}

	n.signals.staysAwake.Store(launch.Place.Assigned.IsAgents())

	loop := attemptLoop{node: n, launch: launch, grace: request.Grace, attempt: attempt}

	if launch.Place.MaxNodes <= 1 {
		loop.members = newSingleNode(request.Ranks, launch.MaxRestarts)

		return loop.run(ctx)
	}

	launch.Place.Grace = request.Grace + cleanupAllowance
	launch.Place.LendsPort = launch.Place.LendsPort && launch.isProgram

	joined, err := cluster.Join(ctx, launch.Place, request.Ranks, launch.MaxRestarts, launch.Terms, n.Say)
	if err != nil {
		return err
	}
	defer joined.Close()

	loop.members = joined
	loop.store = joined.Store
	loop.launch.MasterPort = 0 // each round names its own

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

	// isRestart says that the current attempt is not the job's first.
	isRestart bool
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

		l.isRestart = round.Attempt > 0
		if l.isRestart {
			l.announceRestart(*round)
		}

		ending, attemptErr = l.runAttempt(ctx, *round)

		reservation.Close()
	}
}

func (l *attemptLoop) announceRestart(round rendezvous.Round) {
	message := fmt.Sprintf("%s\ngorun: starting attempt %d (%d of %d restarts used)",
		round.Cause, round.Attempt+1, round.Restarts, l.launch.MaxRestarts)

	if noticeable := round.Delay.Round(100 * time.Millisecond); noticeable >= time.Second {
		message += " in " + noticeable.String()
	}

	l.node.Say(message)
}

// runAttempt returns what this node has to tell the others, if anything, and the attempt's error.
func (l *attemptLoop) runAttempt(ctx context.Context, round rendezvous.Round) (*rendezvous.Ending, error) {
	placement := Placement{World: l.launch.worldOf(round), Round: round, Fail: l.tellOtherNodes}
	placement.Store = round.Reach(l.store)
	placement.Store.Scope = round.Scope()

	ctx, cancel := context.WithCancelCause(ctx)
	remoteEnding := make(chan *rendezvous.Ending, 1)

	go func() { remoteEnding <- l.exchangeStops(ctx, cancel) }()

	err := backOff(ctx, round.Delay)
	if err == nil {
		err = l.attempt(ctx, placement)
	}

	cancel(errAttemptOver)

	remote := <-remoteEnding

	if cause := context.Cause(ctx); !errors.Is(cause, errAttemptOver) && isConsequence(err, cause) {
		err = cause
	}

	if remote != nil && errors.Is(err, remote) {
		return nil, err // the node where it happened tells of it
	}

	return l.endingOf(err), err
}

// backOff waits before an attempt, unless the attempt is stopped first.
func backOff(ctx context.Context, delay time.Duration) error {
	if delay == 0 {
		return nil
	}

	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// isConsequence reports whether an attempt's error only follows from the cause of its being stopped.
func isConsequence(err, cause error) bool {
	if err == nil || errors.Is(err, cause) {
		return false
	}

	switch asFailure(err).Kind {
	case failure.Other:
		// A call that is cut short can fail in any way. That must not end a job that would restart.
		return true
	case failure.OutputClosed:
		// Ctrl-C also ends the reader in `gorun ... | tee log`.
		return !asFailure(cause).Restartable
	default:
		return false
	}
}

// endingOf is [endingOf], with a mark on a failure that an elastic job can survive by going on without this node.
func (l *attemptLoop) endingOf(err error) *rendezvous.Ending {
	ending := endingOf(err)
	if ending == nil {
		return nil
	}

	marked := *ending

	switch asFailure(err).Kind {
	case failure.OutputClosed:
		marked.NodeOnly = true
	case failure.Other, failure.Usage:
		// In the first attempt, such an error is most likely a mistake that every node would repeat.
		_, isSupervisors := errors.AsType[launcher.SupervisorError](err)
		marked.NodeOnly = isSupervisors || l.isRestart
	}

	return &marked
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
	l.members.Fail(*l.endingOf(err))
}

// conclude returns the job's error. A node that was interrupted while it waited for a round first
// tells the other nodes, and waits for their ranks to end, or for a second Ctrl-C.
func (l *attemptLoop) conclude(ctx context.Context, err error) error {
	_, isAgreed := errors.AsType[*rendezvous.Ending](err)
	_, isAlone := l.members.(*singleNode)

	if err == nil || isAgreed || isAlone {
		return err
	}

	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), l.grace+confirmationTimeout, err)
	defer cancel()

	ctx, stopWaiting := context.WithCancelCause(ctx)
	defer stopWaiting(nil)

	disarm := context.AfterFunc(l.node.signals.hurry, func() { stopWaiting(err) })
	defer disarm()

	waitsForRanks.Add(1)
	defer waitsForRanks.Add(-1)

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
