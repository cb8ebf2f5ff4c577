package rendezvous

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
)

const (
	// rejoinTimeout is how long a node that has lost its connection tries to reach node 0 again.
	rejoinTimeout    = 30 * time.Second
	rejoinRetryDelay = 200 * time.Millisecond
	// stopsCapacity is more than an attempt needs. Only its first stop has any effect.
	stopsCapacity = 8
)

// Node is one node's membership of a job. If its connection is lost, and the job may have another
// attempt, it stops its ranks through [Node.Stops] and joins again.
type Node struct {
	member      Member
	connect     connectFunc
	application Application
	id          string

	rounds   chan Round
	stops    chan Ending
	progress chan string   // for the user
	over     chan struct{} // closed once the job is over for this node
	verdict  Ending        // valid once over is closed

	stopRejoining context.CancelFunc
	stopped       chan struct{} // closed when the node's goroutine has ended

	mu          sync.Mutex
	link        *link // the latest
	closed      bool
	runID       string  // known from the first round on
	readyPort   *int    // set from a call of Next until the round that answers it
	finalEnding *Ending // set once this node has ruled out another attempt
}

// Join applies to the job's coordinator over the client's connection, which it takes over. waiting is
// called with messages for the user, such as which nodes the job is waiting for.
func (c *Client) Join(application Application, waiting func(string)) (*Node, error) {
	n := &Node{
		member:      c.member,
		connect:     c.connect,
		application: application,
		id:          rand.Text(),
		rounds:      make(chan Round, 1),
		stops:       make(chan Ending, stopsCapacity),
		progress:    make(chan string, 1),
		over:        make(chan struct{}),
		stopped:     make(chan struct{}),
	}

	first, err := n.apply(c)
	if err != nil {
		return nil, err
	}

	mayRejoin, stopRejoining := context.WithCancel(context.Background())
	n.stopRejoining = stopRejoining

	go n.run(mayRejoin, first)

	// waiting may block on a slow terminal, which must not delay the link.
	go func() {
		for message := range n.progress {
			waiting(message)
		}
	}()

	return n, nil
}

// Next reports that the node has no rank running, and has reserved the port for the next attempt. If
// its last attempt failed, ending says how. Next then waits for the next round. Once the job is over,
// it returns a nil round, and the job's [Ending] as the error unless the job succeeded.
func (n *Node) Next(ctx context.Context, port int, ending *Ending) (*Round, error) {
	if ending != nil {
		n.Fail(*ending)
	}

	// A node that is being stopped must not cause another attempt to start.
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	select {
	case round := <-n.reportReady(port):
		return &round, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-n.over:
	}

	if n.verdict.Status == 0 {
		return nil, nil
	}

	return nil, &n.verdict
}

// reportReady returns the channel on which the next round will come, or nil if this node will run no more.
func (n *Node) reportReady(port int) <-chan Round {
	n.mu.Lock()
	defer n.mu.Unlock()

	n.readyPort = &port
	n.link.send(controlMessage{Ready: &port})

	// A round may have been on its way when the node reported a final ending.
	if n.finalEnding != nil {
		return nil
	}

	return n.rounds
}

// Fail tells every node to stop its ranks. Of several failures, the first to arrive is the job's.
func (n *Node) Fail(ending Ending) {
	n.mu.Lock()
	defer n.mu.Unlock()

	n.link.send(controlMessage{Ending: &ending})

	if ending.Final {
		n.finalEnding = &ending
		n.stopRejoining()
	}
}

// Stops delivers the reasons, from other nodes or the coordinator, for this node to stop its ranks.
func (n *Node) Stops() <-chan Ending { return n.stops }

// Close leaves the job, after sending what [Node.Fail] was last given.
func (n *Node) Close() {
	n.stopRejoining()

	n.mu.Lock()
	n.closed = true
	n.link.close()
	n.mu.Unlock()

	<-n.stopped
}

// apply sends the node's application over the client's connection, which becomes the node's link.
func (n *Node) apply(client *Client) (*link, error) {
	n.mu.Lock()
	join := request{Op: opJoin, Application: &n.application, NodeID: n.id, RunID: n.runID}
	n.mu.Unlock()

	if err := client.conn.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}

	if err := writeMessage(client.conn, join); err != nil {
		return nil, err
	}

	n.mu.Lock()
	defer n.mu.Unlock()

	n.link = newLink(client.conn, client.reader)

	// What was said on the last link, or while there was none, may not have arrived.
	n.link.send(controlMessage{Ready: n.readyPort, Ending: n.finalEnding})

	if n.closed {
		n.link.close()
	}

	return n.link, nil
}

// run reads from one link after another, until the job is over for this node.
func (n *Node) run(mayRejoin context.Context, current *link) {
	defer close(n.stopped)
	defer close(n.progress)

	for {
		linkErr := current.run(func(message controlMessage) { n.handle(current, message) })

		current = n.rejoin(mayRejoin, linkErr)
		if current == nil {
			n.conclude(n.verdictWithoutCoordinator(linkErr))
			return
		}
	}
}

func (n *Node) handle(from *link, message controlMessage) {
	switch {
	case message.Round != nil:
		round := *message.Round

		// The address at which this node reached node 0 is the one that is known to work from here.
		if !n.application.Hosting {
			round.MasterAddr = ipOf(from.conn.RemoteAddr())
		}

		n.beginRound(round)
	case message.Ending != nil:
		n.stopRanks(*message.Ending)
	case message.Verdict != nil:
		n.conclude(*message.Verdict)
	case message.Waiting != "":
		n.tellUser(message.Waiting)
	}
}

func (n *Node) beginRound(round Round) {
	n.mu.Lock()
	n.runID = round.RunID
	n.member = round.Reach(n.member) // for rejoining
	n.readyPort = nil
	n.mu.Unlock()

	// Whatever has not been taken is about an earlier attempt.
	discardAll(n.stops)
	discardAll(n.rounds)

	n.rounds <- round
}

func discardAll[T any](c <-chan T) {
	for {
		select {
		case <-c:
		default:
			return
		}
	}
}

func (n *Node) stopRanks(reason Ending) {
	select {
	case n.stops <- reason:
	default: // the ranks have been told to stop already
	}
}

func (n *Node) tellUser(message string) {
	select {
	case n.progress <- message:
	default: // the console is not keeping up
	}
}

func (n *Node) isOver() bool {
	select {
	case <-n.over:
		return true
	default:
		return false
	}
}

// conclude ends the job for this node. The first verdict stands.
func (n *Node) conclude(verdict Ending) {
	if n.isOver() {
		return
	}

	n.verdict = verdict
	n.stopRanks(verdict)
	close(n.over)
}

// verdictWithoutCoordinator returns how the job ends for a node that cannot reach node 0.
func (n *Node) verdictWithoutCoordinator(linkErr error) Ending {
	n.mu.Lock()
	defer n.mu.Unlock()

	if n.finalEnding != nil {
		return *n.finalEnding
	}

	return lostHost("at "+n.member.Address, linkErr)
}

// lostHost is the verdict of a job whose node 0 is gone.
func lostHost(where string, cause error) Ending {
	return Ending{
		Status:  failure.StatusFailed,
		Final:   true,
		Message: fmt.Sprintf("lost node 0 %s, which holds the rendezvous: %v", where, cause),
	}
}

// rejoin joins the job again after the link was lost. It returns nil if it should not, or cannot.
func (n *Node) rejoin(ctx context.Context, linkErr error) *link {
	jobMayGoOn := n.application.isElastic() || n.application.MaxRestarts > 0
	if !jobMayGoOn || n.application.Hosting || n.isOver() || ctx.Err() != nil {
		return nil
	}

	// The other nodes will not wait for these ranks, so they stop at once.
	lost := fmt.Sprintf("lost the connection to node 0 at %s: %v", n.member.Address, linkErr)
	n.stopRanks(Ending{Status: failure.StatusFailed, Message: lost})

	ctx, cancel := context.WithTimeout(ctx, min(rejoinTimeout, cmp.Or(n.application.JoinTimeout, rejoinTimeout)))
	defer cancel()

	for try := 0; ctx.Err() == nil; try++ {
		next, err := n.dialAndApply(ctx)
		if jobIsGone(err) {
			return nil
		}

		if try == 0 {
			n.tellUser(lost + "; rejoining")
		}

		if err == nil {
			return next
		}

		select {
		case <-time.After(rejoinRetryDelay):
		case <-ctx.Done():
		}
	}

	return nil
}

func (n *Node) dialAndApply(ctx context.Context) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, maxMissedHeartbeats*heartbeatInterval)
	defer cancel()

	client, err := dial(ctx, n.member, n.connect)
	if err != nil {
		return nil, err
	}

	next, err := n.apply(client)
	if err != nil {
		client.Close()
	}

	return next, err
}

// jobIsGone reports whether the error shows that node 0 can be reached, and no longer serves this job.
func jobIsGone(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, ErrSecret) || errors.Is(err, ErrProtocol)
}
