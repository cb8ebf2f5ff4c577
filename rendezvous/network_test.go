package rendezvous

import (
	"context"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const testSecret = "a secret for the tests"

// network is a simulated network with one server. It lets tests run in [testing/synctest]'s virtual time,
// where a heartbeat takes no real second and the machine's load changes nothing.
type network struct {
	server   *Server
	incoming chan net.Conn
	closed   chan struct{}
	close    sync.Once
}

func newNetwork(t *testing.T) *network {
	n := &network{incoming: make(chan net.Conn), closed: make(chan struct{})}
	n.server = newServer(n, testSecret)
	t.Cleanup(func() { n.server.Close() })

	return n
}

func (n *network) Accept() (net.Conn, error) {
	select {
	case conn := <-n.incoming:
		return conn, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

func (n *network) Close() error {
	n.close.Do(func() { close(n.closed) })

	return nil
}

func (n *network) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// cable connects one machine to the network. While it is unplugged, nothing crosses it, not even the
// end of a connection, and new connections fail.
type cable struct {
	network *network

	mu      sync.Mutex
	plugged chan struct{} // closed while it is plugged in
	conns   []net.Conn
}

func (n *network) newCable() *cable {
	c := &cable{network: n, plugged: make(chan struct{})}
	close(c.plugged)

	return c
}

func (c *cable) pluggedIn() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()

	return c.plugged
}

func (c *cable) isPluggedIn() bool {
	select {
	case <-c.pluggedIn():
		return true
	default:
		return false
	}
}

func (c *cable) unplug() {
	if c.isPluggedIn() {
		c.mu.Lock()
		defer c.mu.Unlock()

		c.plugged = make(chan struct{})
	}
}

func (c *cable) plug() {
	if !c.isPluggedIn() {
		c.mu.Lock()
		defer c.mu.Unlock()

		close(c.plugged)
	}
}

// reset ends the connections that cross the cable, as a firewall may.
func (c *cable) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()

	for _, conn := range c.conns {
		conn.Close()
	}

	c.conns = nil
}

func (c *cable) connect(context.Context, string, string) (net.Conn, error) {
	if !c.isPluggedIn() {
		return nil, syscall.EHOSTUNREACH
	}

	client, nearEnd := net.Pipe()
	farEnd, server := net.Pipe()

	select {
	case c.network.incoming <- tcpLike{server, c.network.Addr()}:
	case <-c.network.closed:
		return nil, syscall.ECONNREFUSED
	}

	c.mu.Lock()
	c.conns = append(c.conns, nearEnd, farEnd)
	c.mu.Unlock()

	go c.carry(nearEnd, farEnd)
	go c.carry(farEnd, nearEnd)

	return tcpLike{client, c.network.Addr()}, nil
}

// carry copies one direction of a connection, with a buffer as TCP has.
func (c *cable) carry(from, to net.Conn) {
	const packetsInFlight, packetSize = 256, 4096

	packets := make(chan []byte, packetsInFlight)

	go func() {
		defer close(packets)

		for {
			packet := make([]byte, packetSize)

			n, err := from.Read(packet)
			if err != nil {
				return
			}

			packets <- packet[:n]
		}
	}()

	for packet := range packets {
		c.waitUntilPluggedIn()
		_, _ = to.Write(packet) // what is sent to a closed connection is lost
	}

	c.waitUntilPluggedIn()
	to.Close()
}

func (c *cable) waitUntilPluggedIn() {
	select {
	case <-c.pluggedIn():
	case <-c.network.closed:
	}
}

// tcpLike gives a pipe the addresses of a TCP connection.
type tcpLike struct {
	net.Conn
	address net.Addr
}

func (c tcpLike) LocalAddr() net.Addr  { return c.address }
func (c tcpLike) RemoteAddr() net.Addr { return c.address }

// dial connects a client over the cable. The client is closed when the test ends.
func (c *cable) dial(t *testing.T, member Member) *Client {
	t.Helper()

	member.Secret = testSecret

	client, err := dial(t.Context(), member, c.connect)
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() { client.Close() })

	return client
}

// dialRanks connects a client for each rank.
func (n *network) dialRanks(t *testing.T, scope string, size int) []*Client {
	t.Helper()

	clients := make([]*Client, size)
	for rank := range clients {
		clients[rank] = n.newCable().dial(t, Member{Scope: scope, Rank: rank, Size: size})
	}

	return clients
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()

	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}
