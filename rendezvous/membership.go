package rendezvous

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A peer is lost after so many beats without a word from it. Counting beats, not reading a clock,
// lets a job that was suspended as a whole go on.
const (
	beatInterval = time.Second
	missedBeats  = 6
	maxNotice    = 8 << 20
	opJoin       = "join"
)

// Terms are what all nodes of a job must agree on.
type Terms struct {
	MinNodes, MaxNodes int
	MaxRestarts        int
	Job                map[string]string // the rest, by the name that the user knows it under
}

// Application is a node's request to join.
type Application struct {
	Terms
	Host     string
	Ranks    int
	NodeRank int  // -1 to be given one
	Hosting  bool // the server is this node's
	// JoinTimeout and LastCall count only from the hosting node. The last call is how long a job
	// that has enough nodes, but room for more, waits for another.
	JoinTimeout, LastCall time.Duration
}

// Round is one attempt at the job, as one node sees it.
type Round struct {
	Attempt    int // from 0; no two rounds share one
	Restarts   int // of the attempts before, those that failed
	Node       int
	NodeSizes  []int // each node's ranks
	MasterAddr string
	MasterPort int
	RunID      string
	Cause      string // why the attempt before ended
}

// Ending is a reason for an attempt to end, and in the end the job's verdict. The zero value is success.
type Ending struct {
	Status  int
	Message string
	// Final rules out a restart. Signal is what the ranks should be sent, if not SIGTERM.
	Final  bool
	Signal int
}

func (e *Ending) Error() string { return e.Message }

// ExitStatus returns the status that every node ends with.
func (e *Ending) ExitStatus() int { return e.Status }

// notice is a message between a node and the coordinator. An empty one is a heartbeat.
type notice struct {
	Ready   *int    `json:",omitempty"` // from a node: it has no rank running, and has reserved this port
	Ending  *Ending `json:",omitempty"` // from a node: its attempt failed. To one: stop your ranks
	Waiting string  `json:",omitempty"`
	Round   *Round  `json:",omitempty"`
	Verdict *Ending `json:",omitempty"`
}

// link is a connection that carries notices both ways, and ends when the other side falls silent.
type link struct {
	conn   net.Conn
	outbox chan notice
	missed atomic.Int32
}

var errSilent = fmt.Errorf("nothing heard for %s", missedBeats*beatInterval)

func newLink(conn net.Conn) *link { return &link{conn: conn, outbox: make(chan notice, 64)} }

// send never blocks: a peer that takes nothing for so long is about to be found lost.
func (l *link) send(n notice) {
	select {
	case l.outbox <- n:
	default:
	}
}

// run passes each notice to handle until the link ends, and returns why it did.
func (l *link) run(reader *bufio.Reader, handle func(notice)) error {
	done := make(chan struct{})
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer l.conn.Close()
	defer close(done)
	helpers.Go(func() {
		for beats := time.Tick(beatInterval); l.missed.Add(1) <= missedBeats; l.send(notice{}) {
			select {
			case <-beats:
			case <-done:
				return
			}
		}
		l.conn.Close()
	})
	helpers.Go(func() {
		for {
			select {
			case n := <-l.outbox:
				_ = writeMessage(l.conn, n) // the reader finds a broken connection
			case <-done:
				return
			}
		}
	})
	for {
		var n notice
		if err := readMessage(reader, maxNotice, &n); err != nil {
			if l.missed.Load() > missedBeats {
				return errSilent
			}
			return errors.New("its connection closed")
		}
		l.missed.Store(0)
		handle(n)
	}
}

// Node is one node's membership of a job.
type Node struct {
	link    *link
	rounds  chan Round
	stops   chan Ending
	over    chan struct{}
	verdict Ending
}

// Join applies to the job's coordinator over the client's connection, which it takes over. waiting
// is told whom the job is waiting for.
func (c *Client) Join(application Application, waiting func(string)) (*Node, error) {
	if err := errors.Join(c.conn.SetDeadline(time.Time{}), writeMessage(c.conn, request{Op: opJoin, Application: &application})); err != nil {
		return nil, err
	}
	n := &Node{link: newLink(c.conn), rounds: make(chan Round, 1), stops: make(chan Ending, 8), over: make(chan struct{})}
	conclude := func(verdict Ending) {
		select {
		case <-n.over:
		default:
			n.verdict = verdict
			n.stop(verdict)
			close(n.over)
		}
	}
	go func() {
		err := n.link.run(c.reader, func(heard notice) {
			switch {
			case heard.Round != nil:
				for len(n.stops) > 0 { // of the attempt before
					<-n.stops
				}
				if !application.Hosting { // the address that this node reached is the one that works for it
					heard.Round.MasterAddr = hostOf(c.conn.RemoteAddr())
				}
				n.rounds <- *heard.Round
			case heard.Ending != nil:
				n.stop(*heard.Ending)
			case heard.Verdict != nil:
				conclude(*heard.Verdict)
			case heard.Waiting != "":
				waiting(heard.Waiting)
			}
		})
		conclude(Ending{Status: 1, Final: true, Message: fmt.Sprintf("lost node 0 at %s, which holds the rendezvous: %v", c.member.Address, err)})
	}()
	return n, nil
}

func hostOf(address net.Addr) string {
	return address.(*net.TCPAddr).AddrPort().Addr().Unmap().String()
}

func (n *Node) stop(ending Ending) {
	select {
	case n.stops <- ending:
	default:
	}
}

// Next says that the node has no rank running and has reserved a port. If its last attempt failed,
// ending has the full story. It returns the next round; or, once the job is over, nil and the verdict.
func (n *Node) Next(ctx context.Context, port int, ending *Ending) (*Round, error) {
	n.link.send(notice{Ready: &port, Ending: ending})
	select {
	case round := <-n.rounds:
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

// Fail tells every node to stop its ranks. Of several failures, the first to arrive is the job's.
func (n *Node) Fail(ending Ending) { n.link.send(notice{Ending: &ending}) }

// Stops delivers the reasons, from elsewhere, for this node to stop its ranks.
func (n *Node) Stops() <-chan Ending { return n.stops }

// Close leaves the job.
func (n *Node) Close() { n.link.conn.Close() }
