package rendezvous

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// DefaultTimeout bounds an operation whose context has no deadline.
	DefaultTimeout = 5 * time.Minute
	// replyGrace is how long past a deadline the client waits to hear which ranks were missing.
	replyGrace  = 5 * time.Second
	dialTimeout = 2 * handshakeTimeout
)

// Member is what a client needs to use a store: where the store is, and which rank is calling.
type Member struct {
	Address string // host:port
	Secret  string
	Scope   string // a namespace for keys: the same key in two scopes is two keys
	Rank    int
	Size    int // how many ranks a barrier or gather waits for
}

// Client is one rank's connection to the store. Its operations run one at a time. It stays usable
// after a missed deadline, but an operation whose context is cancelled closes it.
type Client struct {
	member  Member
	connect connectFunc
	conn    net.Conn
	calls   atomic.Uint64

	mu          sync.Mutex // held for a whole operation
	reader      *bufio.Reader
	collectives map[string]int // how many have been called, by name
}

// connectFunc opens a connection, as [net.Dialer.DialContext] does. Tests supply a simulated network.
type connectFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Dial connects to the store, and proves that it knows the secret.
func Dial(ctx context.Context, member Member) (*Client, error) {
	return dial(ctx, member, new(net.Dialer).DialContext)
}

func dial(ctx context.Context, member Member, connect connectFunc) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()

	conn, err := connect(ctx, "tcp", member.Address)
	if err != nil {
		return nil, fmt.Errorf("rendezvous: %w", causeIfCancelled(ctx, err))
	}

	disarm := context.AfterFunc(ctx, func() { conn.Close() })
	err = clientHandshake(conn, member.Secret)

	if !disarm() {
		err = fmt.Errorf("no greeting came: %w", context.Cause(ctx))
	}

	if err != nil {
		conn.Close()

		return nil, fmt.Errorf("rendezvous at %s: %w", member.Address, err)
	}

	return &Client{
		member:      member,
		connect:     connect,
		conn:        conn,
		reader:      bufio.NewReader(conn),
		collectives: map[string]int{},
	}, nil
}

// causeIfCancelled returns why ctx was cancelled, if it was, in place of the error that this led to.
func causeIfCancelled(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return context.Cause(ctx)
	}

	return err
}

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

// Rank returns the caller's rank.
func (c *Client) Rank() int { return c.member.Rank }

// Size returns the number of ranks.
func (c *Client) Size() int { return c.member.Size }

// Calls counts the operations begun so far.
func (c *Client) Calls() uint64 { return c.calls.Load() }

// Set stores a value, replacing any earlier one.
func (c *Client) Set(ctx context.Context, key string, value []byte) error {
	_, err := c.call(ctx, opSet, value, key)

	return err
}

// Get waits until the key is set, and returns its value.
func (c *Client) Get(ctx context.Context, key string) ([]byte, error) {
	values, err := c.call(ctx, opGet, nil, key)
	if err != nil {
		return nil, err
	}

	return values[0], nil
}

// Wait waits until every key is set.
func (c *Client) Wait(ctx context.Context, keys ...string) error {
	_, err := c.call(ctx, opWait, nil, keys...)

	return err
}

// Barrier waits for every rank. Like the gathers, it may be repeated under one name.
func (c *Client) Barrier(ctx context.Context, name string) error {
	_, err := c.call(ctx, opBarrier, nil, name)

	return err
}

// Gather waits for every rank. It returns their values in rank order on rank 0, and nil elsewhere.
func (c *Client) Gather(ctx context.Context, name string, value []byte) ([][]byte, error) {
	return c.call(ctx, opGather, value, name)
}

// AllGather waits for every rank, and returns their values in rank order.
func (c *Client) AllGather(ctx context.Context, name string, value []byte) ([][]byte, error) {
	return c.call(ctx, opAllGather, value, name)
}

// ClockOffset returns what to add to this machine's wall clock to get the server's. It uses the
// quickest of several round trips, and is right to within half of that trip.
func (c *Client) ClockOffset(ctx context.Context) (offset time.Duration, err error) {
	const trips = 16

	var quickest time.Duration

	for trip := range trips {
		sent := time.Now()

		values, err := c.call(ctx, opClock, nil, "now")
		if err != nil {
			return 0, err
		}

		roundTrip := time.Since(sent)

		serverNanos, err := strconv.ParseInt(string(values[0]), 10, 64)
		if err != nil {
			return 0, err
		}

		if trip == 0 || roundTrip < quickest {
			quickest = roundTrip
			offset = time.Duration(serverNanos-sent.UnixNano()) - roundTrip/2
		}
	}

	return offset, nil
}

// call carries out one operation. The server applies the deadline, since only it knows who is missing.
func (c *Client) call(ctx context.Context, op string, value []byte, keys ...string) ([][]byte, error) {
	operation := fmt.Sprintf("rendezvous %s %s", op, strings.Join(keys, ", "))
	if len(value) > MaxValue {
		return nil, fmt.Errorf("%s: %d bytes is over the limit of %d", operation, len(value), MaxValue)
	}

	c.calls.Add(1)

	c.mu.Lock()
	defer c.mu.Unlock()

	timeout := DefaultTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(0, time.Until(deadline))
	}

	disarm := context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			c.conn.Close()
		}
	})
	defer disarm()

	reply, err := c.roundTrip(c.newRequest(op, keys, value, timeout), timeout+replyGrace)
	if err != nil {
		c.conn.Close() // the rest of this reply would be taken for the next one

		return nil, fmt.Errorf("%s: %w", operation, causeIfCancelled(ctx, err))
	}

	if reply.TimedOut {
		return nil, &TimeoutError{Operation: operation, After: timeout, Reason: reply.Error, Missing: reply.Missing}
	}

	if reply.Error != "" {
		return nil, fmt.Errorf("%s: %s", operation, reply.Error)
	}

	return reply.Values, nil
}

func (c *Client) newRequest(op string, keys []string, value []byte, timeout time.Duration) request {
	r := request{
		Op:        op,
		Value:     value,
		Rank:      c.member.Rank,
		Size:      c.member.Size,
		TimeoutMS: timeout.Milliseconds(),
	}

	for _, key := range keys {
		r.Keys = append(r.Keys, c.member.Scope+"/"+key)
	}

	if isCollective(op) {
		r.Sequence = c.collectives[keys[0]]
		c.collectives[keys[0]]++
	}

	return r
}

// roundTrip sends a request, and joins the parts of the response.
func (c *Client) roundTrip(r request, timeout time.Duration) (response, error) {
	if err := c.conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return response{}, err
	}

	if err := writeMessage(c.conn, r); err != nil {
		return response{}, err
	}

	var values [][]byte

	for {
		var part response
		if err := readMessage(c.reader, maxMessage, &part); err != nil {
			return response{}, err
		}

		values = append(values, part.Values...)

		if !part.More {
			part.Values = values

			return part, nil
		}
	}
}
