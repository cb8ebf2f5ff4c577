package mpi

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/mpi/pmixhost"
	"github.com/gorun/gorun/launcher"
)

const (
	// A client's first message names its namespace. It is sent at once, and is a few hundred bytes long.
	greetingTimeout  = time.Minute
	maxGreetingBytes = 4 << 10

	acceptRetryDelay = 50 * time.Millisecond
)

// Endpoint is where a job's ranks on this node reach PMIx.
type Endpoint struct {
	Address   string // empty if PMIx is not served
	Namespace string // the job's name in PMIx
}

// ExampleEndpoint is for a plan that will only be printed.
func ExampleEndpoint() Endpoint { return Endpoint{Address: "127.0.0.1:0", Namespace: "gorun-example"} }

// pmixGateway listens on the ranks' PMIx port, so that a job which never connects pays for no PMIx server. The first
// rank that does starts the helper. The gateway then relays each connection to it, and knows nothing of the protocol.
type pmixGateway struct {
	job      Job
	endpoint Endpoint
	listener net.Listener // nil if PMIx is not served
	isInUse  atomic.Bool

	ctx    context.Context // ends when the gateway closes
	cancel context.CancelFunc
	relays sync.WaitGroup

	starting sync.Once
	helper   *helper // nil unless it has started
	closing  sync.Once
}

// openPMIxGateway never fails, since most jobs need no PMIx. If it cannot listen, its endpoint is empty.
func openPMIxGateway(job Job, namespace string) *pmixGateway {
	gateway := &pmixGateway{job: job}
	gateway.ctx, gateway.cancel = context.WithCancel(context.Background())

	if job.World.Size == 1 {
		return gateway
	}

	if listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}); err == nil {
		gateway.listener = listener
		gateway.endpoint = Endpoint{Address: listener.Addr().String(), Namespace: namespace}
	}

	return gateway
}

// serve begins to accept the ranks' connections. onProblem is called for each reason to fail the attempt.
func (g *pmixGateway) serve(ranks *launcher.Job, onProblem func(pmixhost.Report)) {
	if g.listener == nil {
		return
	}

	start := func() {
		var err error

		g.helper, err = startHelper(g.ctx, g.job, g.endpoint.Namespace, ranks, onProblem)
		if err != nil && g.ctx.Err() == nil {
			onProblem(pmixhost.Report{Problem: err.Error(), Rank: failure.NoRank})
		}
	}

	g.relays.Go(func() {
		for g.ctx.Err() == nil {
			conn, err := g.listener.Accept()
			if err != nil {
				g.pause(acceptRetryDelay) // out of descriptors, or closed

				continue
			}

			g.relays.Go(func() { g.admit(conn, start, onProblem) })
		}
	})
}

func (g *pmixGateway) pause(delay time.Duration) {
	select {
	case <-time.After(delay):
	case <-g.ctx.Done():
	}
}

// admit relays one connection, if it is a rank's.
func (g *pmixGateway) admit(client net.Conn, startHelper func(), onProblem func(pmixhost.Report)) {
	defer client.Close()

	disarm := context.AfterFunc(g.ctx, func() { client.Close() })
	defer disarm()

	// Any process on the machine can connect. It must not be able to start the helper, or to fail the job.
	greeting, isRank := readUntil(client, g.endpoint.Namespace)
	if !isRank {
		return
	}

	g.isInUse.Store(true)
	g.starting.Do(startHelper)

	if g.helper != nil {
		server, err := new(net.Dialer).DialContext(g.ctx, "tcp4", g.helper.address)
		if err == nil {
			relay(client, server, greeting)

			return
		}

		if g.ctx.Err() == nil {
			onProblem(pmixhost.Report{Problem: "cannot reach the PMIx helper: " + err.Error(), Rank: failure.NoRank})
		}
	}

	// Open MPI 5 takes a closed connection to mean that it is a job of its own. So the rank waits for its signal.
	<-g.ctx.Done()
}

// readUntil reads until the text has come, and returns all that it has read.
func readUntil(conn net.Conn, text string) (received []byte, found bool) {
	if conn.SetReadDeadline(time.Now().Add(greetingTimeout)) != nil {
		return nil, false
	}

	buffer := make([]byte, maxGreetingBytes)
	length := 0

	for !bytes.Contains(buffer[:length], []byte(text)) {
		if length == len(buffer) {
			return nil, false
		}

		count, err := conn.Read(buffer[length:])
		if err != nil {
			return nil, false
		}

		length += count
	}

	return buffer[:length], conn.SetReadDeadline(time.Time{}) == nil
}

// relay copies in both directions, beginning with the client's greeting, until either side closes.
func relay(client, server net.Conn, greeting []byte) {
	var directions sync.WaitGroup

	pass := func(to net.Conn, from io.Reader) {
		// Hiding the types keeps io.Copy from splicing, which would hold two more descriptors for each direction.
		_, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}) // either end sees the error for itself

		client.Close()
		server.Close()
	}

	directions.Go(func() { pass(server, io.MultiReader(bytes.NewReader(greeting), client)) })
	directions.Go(func() { pass(client, server) })
	directions.Wait()
}

// close ends the service, once the helper has reported all that it has seen.
func (g *pmixGateway) close() {
	g.closing.Do(func() {
		g.cancel()

		if g.listener != nil {
			g.listener.Close()
		}

		g.relays.Wait()

		if g.helper != nil {
			g.helper.stop()
		}
	})
}
