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
	// replyGrace is how long past a deadline the client waits to hear who was missing.
	replyGrace = 5 * time.Second
)

// Member says where a store is, and who is calling.
type Member struct {
	Address string
	Secret  string
	Scope   string // keys in different scopes never meet
	Rank    int
	Size    int // how many ranks a barrier or gather waits for
}

// Client is one rank's connection. Its operations run one at a time. A missed deadline leaves it
// usable; a cancelled operation closes it.
type Client struct {
	member Member
	conn   net.Conn

	mu     sync.Mutex
	reader *bufio.Reader
	rounds map[string]int
	calls  atomic.Uint64
}

// Dial connects to the store and proves the secret.
func Dial(ctx context.Context, member Member) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*handshakeTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", member.Address)
	if err != nil {
		return nil, fmt.Errorf("rendezvous: %w", err)
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	if err = introduce(conn, member.Secret); !keep() {
		err = fmt.Errorf("no greeting came: %w", context.Cause(ctx))
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("rendezvous at %s: %w", member.Address, err)
	}
	return &Client{member: member, conn: conn, reader: bufio.NewReader(conn), rounds: map[string]int{}}, nil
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

// Gather waits for every rank, and returns their values in order on rank 0 and nil elsewhere.
func (c *Client) Gather(ctx context.Context, name string, value []byte) ([][]byte, error) {
	return c.call(ctx, opGather, value, name)
}

// AllGather waits for every rank, and returns their values in order.
func (c *Client) AllGather(ctx context.Context, name string, value []byte) ([][]byte, error) {
	return c.call(ctx, opAllGather, value, name)
}

// ClockOffset returns what to add to this machine's wall clock to get the server's. It takes the
// quickest of several round trips, and is right to within half of that.
func (c *Client) ClockOffset(ctx context.Context) (offset time.Duration, err error) {
	const trips = 16
	var quickest time.Duration
	for trip := range trips {
		sent := time.Now()
		values, err := c.call(ctx, opClock, nil, "now")
		if err != nil {
			return 0, err
		}
		took := time.Since(sent)
		theirs, err := strconv.ParseInt(string(values[0]), 10, 64)
		if err != nil {
			return 0, err
		}
		if trip == 0 || took < quickest {
			quickest, offset = took, time.Duration(theirs-sent.UnixNano())-took/2
		}
	}
	return offset, nil
}

func (c *Client) call(ctx context.Context, op string, value []byte, keys ...string) ([][]byte, error) {
	what := fmt.Sprintf("rendezvous %s %s", op, strings.Join(keys, ", "))
	if len(value) > MaxValue {
		return nil, fmt.Errorf("%s: %d bytes is over the limit of %d", what, len(value), MaxValue)
	}
	c.calls.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	timeout := DefaultTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(0, time.Until(deadline))
	}
	r := request{Op: op, Value: value, Rank: c.member.Rank, Size: c.member.Size, TimeoutMS: timeout.Milliseconds()}
	for _, key := range keys {
		r.Keys = append(r.Keys, c.member.Scope+"/"+key)
	}
	if op == opBarrier || op == opGather || op == opAllGather {
		r.Round = c.rounds[keys[0]]
		c.rounds[keys[0]]++
	}

	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			c.conn.Close()
		}
	})()
	reply, err := c.exchange(r, time.Now().Add(timeout+replyGrace))
	switch {
	case err != nil:
		c.conn.Close() // the rest of the reply would be taken for the next one
		if errors.Is(ctx.Err(), context.Canceled) {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("%s: %w", what, err)
	case reply.TimedOut:
		return nil, &TimeoutError{Operation: what, After: timeout, Reason: reply.Error, Missing: reply.Missing}
	case reply.Error != "":
		return nil, fmt.Errorf("%s: %s", what, reply.Error)
	}
	return reply.Values, nil
}

func (c *Client) exchange(r request, deadline time.Time) (response, error) {
	if err := errors.Join(c.conn.SetDeadline(deadline), writeMessage(c.conn, r)); err != nil {
		return response{}, err
	}
	var values [][]byte
	for {
		var part response
		if err := readMessage(c.reader, maxMessage, &part); err != nil {
			return response{}, err
		}
		if values = append(values, part.Values...); !part.More {
			part.Values = values
			return part, nil
		}
	}
}
