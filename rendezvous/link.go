package rendezvous

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A peer is lost after maxMissedHeartbeats intervals without a message. Counting intervals, rather
	// than reading a clock, lets a job go on after it was suspended as a whole.
	heartbeatInterval   = time.Second
	maxMissedHeartbeats = 6

	maxControlMessage = 8 << 20
	// closeFlushTimeout is how long a link that is being closed tries to send what is still queued.
	closeFlushTimeout = time.Second
)

var (
	errSilent       = fmt.Errorf("nothing heard for %s", maxMissedHeartbeats*heartbeatInterval)
	errDisconnected = errors.New("its connection closed")
)

// controlMessage goes between a node and the coordinator. An empty one is a heartbeat.
type controlMessage struct {
	// Ready is from a node that has no rank running. It is the port that the node has reserved.
	Ready *int `json:",omitempty"`
	// Ending, from a node, says that its attempt failed. To a node, it says to stop the ranks.
	Ending *Ending `json:",omitempty"`

	// The rest go to a node.
	Waiting string  `json:",omitempty"` // what the job is waiting for, to tell the user
	Round   *Round  `json:",omitempty"` // start the ranks
	Verdict *Ending `json:",omitempty"` // the job is over for this node
}

// link is a connection that carries control messages both ways, in order. It ends when the peer falls silent.
type link struct {
	conn   net.Conn
	reader *bufio.Reader

	missedHeartbeats atomic.Int32
	lastHeard        atomic.Pointer[time.Time]

	mu      sync.Mutex
	queue   []controlMessage // not yet written
	closing bool
	wake    chan struct{} // tells the writer that the two fields above have changed
}

func newLink(conn net.Conn, reader *bufio.Reader) *link {
	return &link{conn: conn, reader: reader, wake: make(chan struct{}, 1)}
}

// send queues a message. It never blocks, and never drops one while the link lasts. The queue stays
// short, because a link whose peer takes nothing ends.
func (l *link) send(message controlMessage) {
	l.mu.Lock()
	l.queue = append(l.queue, message)
	l.mu.Unlock()

	l.wakeWriter()
}

// close ends the link once the queued messages are written, or soon if they cannot be. It does not wait.
func (l *link) close() {
	l.mu.Lock()
	l.closing = true
	l.mu.Unlock()

	l.wakeWriter()
	time.AfterFunc(closeFlushTimeout, func() { l.conn.Close() })
}

func (l *link) wakeWriter() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// heardAfter reports whether a message has come from the peer since the moment.
func (l *link) heardAfter(moment time.Time) bool {
	last := l.lastHeard.Load()

	return last != nil && last.After(moment)
}

// run passes each message to handle until the link ends, and returns why it ended. handle must not block.
func (l *link) run(handle func(controlMessage)) error {
	done := make(chan struct{})

	var background sync.WaitGroup

	background.Go(func() { l.sendHeartbeats(done) })
	background.Go(func() { l.writeQueue(done) })

	err := l.readMessages(handle)

	close(done)
	l.conn.Close()
	background.Wait()

	return err
}

func (l *link) readMessages(handle func(controlMessage)) error {
	for {
		var message controlMessage

		err := readMessage(l.reader, maxControlMessage, &message)
		if err != nil && l.missedHeartbeats.Load() > maxMissedHeartbeats {
			return errSilent
		}

		if err != nil {
			return errDisconnected
		}

		l.missedHeartbeats.Store(0)
		l.lastHeard.Store(new(time.Now()))
		handle(message)
	}
}

// sendHeartbeats also counts those that the peer misses, and closes the connection after too many.
func (l *link) sendHeartbeats(done <-chan struct{}) {
	ticks := time.Tick(heartbeatInterval)

	for l.missedHeartbeats.Add(1) <= maxMissedHeartbeats {
		select {
		case <-ticks:
			l.send(controlMessage{})
		case <-done:
			return
		}
	}

	l.conn.Close()
}

func (l *link) writeQueue(done <-chan struct{}) {
	for {
		select {
		case <-l.wake:
		case <-done:
			return
		}

		l.mu.Lock()
		messages, closing := l.queue, l.closing
		l.queue = nil
		l.mu.Unlock()

		// Any other error is left for the reader to find, after it has read the peer's last messages.
		peerTakesNothing := errors.Is(l.write(messages), os.ErrDeadlineExceeded)

		if closing || peerTakesNothing {
			l.conn.Close()
			return
		}
	}
}

func (l *link) write(messages []controlMessage) error {
	if err := l.conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}

	for _, message := range messages {
		if err := writeMessage(l.conn, message); err != nil {
			return err
		}
	}

	return nil
}

// ipOf returns the IP address of one end of a TCP connection.
func ipOf(address net.Addr) string {
	return address.(*net.TCPAddr).AddrPort().Addr().Unmap().String()
}
