package remote

import (
	"context"
	"encoding/gob"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
)

// AgentArgs are the arguments that make gorun an agent. A release that has no agent prints its version for them.
var AgentArgs = []string{"--version", "__agent"}

// An agent begins with these two lines. Whatever a login script has printed before them is skipped.
const (
	versionPrefix = "gorun version "
	greeting      = "gorun agent, protocol 1"
)

const (
	heartbeatInterval = time.Second
	// A connection is lost after this many intervals without a message. It is more than the rendezvous allows,
	// because the user's machine may be far from the cluster.
	maxSilentIntervals = 15
)

// order is a message to an agent. It has at most one field set, and the zero value is a heartbeat.
type order struct {
	Job    *jobOrder
	Signal syscall.Signal
	// Input is more of standard input. The next is sent only after InputTaken, so a signal never waits behind it.
	Input    []byte
	InputEnd bool
}

// jobOrder is all that an agent needs to run its node.
type jobOrder struct {
	Args        []string
	Environment environment
	// Dirs holds the working directory, and perhaps another for a host that lacks it.
	Dirs []string
	// SharesOutput says that standard output and standard error lead to one file, so that their order matters.
	SharesOutput bool
	InputIsTyped bool

	NodeRank  int
	NodeSizes []int
	Secret    string
	// Endpoint is where the rendezvous is. Node 0 listens on it, and may be left to choose the port.
	Endpoint string
}

// report is a message from an agent. The zero value is a heartbeat.
type report struct {
	Hello *hello
	// Port is the rendezvous's, once it listens.
	Port       int
	Stream     stream
	Output     []byte // whole lines, unless the rest of the last is slow to come
	InputTaken bool
	Exit       *exit
}

// hello is an agent's first report.
type hello struct {
	Network  network
	Topology string
}

// stream names one of a node's outputs.
type stream int

const (
	stdoutStream stream = iota
	stderrStream
	messageStream // gorun's own messages
)

// exit is an agent's last report. By then its ranks are gone, and all of their output has been sent.
type exit struct {
	Status  int
	Kind    failure.Kind
	Message string
}

// link is one end of the connection between the user's gorun and an agent. It uses gob, since arguments, variables
// and output need not be UTF-8, and both ends are the same release.
type link[In, Out any] struct {
	decoder *gob.Decoder
	// silentIntervals counts only while receive waits. Time spent on a slow console is not the peer's silence, and
	// neither is time for which this process was suspended.
	silentIntervals atomic.Int32

	mu      sync.Mutex
	encoder *gob.Encoder
}

func newLink[In, Out any](from io.Reader, to io.Writer) *link[In, Out] {
	return &link[In, Out]{decoder: gob.NewDecoder(from), encoder: gob.NewEncoder(to)}
}

// send is safe for concurrent use. It returns no error, since receive learns of a broken connection too.
func (l *link[In, Out]) send(message Out) {
	l.mu.Lock()
	defer l.mu.Unlock()

	_ = l.encoder.Encode(message)
}

// receive returns the next message. The peer's silence counts against it only if expectsHeartbeats is set.
func (l *link[In, Out]) receive(expectsHeartbeats bool) (In, error) {
	if expectsHeartbeats {
		l.silentIntervals.Store(0)
	}

	defer l.silentIntervals.Store(math.MinInt32)

	var message In

	err := l.decoder.Decode(&message)

	return message, err
}

// keepAlive sends heartbeats until ctx ends, and calls onSilence if the peer's stop.
func (l *link[In, Out]) keepAlive(ctx context.Context, onSilence func()) {
	// Sending may block, which must not keep the silence from being noticed.
	go everyInterval(ctx, func() {
		var heartbeat Out

		l.send(heartbeat)
	})

	go everyInterval(ctx, func() {
		if l.silentIntervals.Add(1) > maxSilentIntervals {
			onSilence()
		}
	})
}

func everyInterval(ctx context.Context, action func()) {
	ticks := time.Tick(heartbeatInterval)

	for {
		select {
		case <-ticks:
			action()
		case <-ctx.Done():
			return
		}
	}
}
