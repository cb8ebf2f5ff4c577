package rendezvous

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const testSecret = "a secret for the tests"

func listen(t *testing.T) *Server {
	t.Helper()
	server, err := Listen("127.0.0.1:0", testSecret)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	return server
}

func join(t *testing.T, server *Server, scope string, size int) []*Client {
	t.Helper()
	clients := make([]*Client, size)
	for rank := range clients {
		client, err := Dial(t.Context(), Member{Address: server.Address(), Secret: testSecret, Scope: scope, Rank: rank, Size: size})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { client.Close() })
		clients[rank] = client
	}
	return clients
}

func together(t *testing.T, clients []*Client, f func(*Client) error) {
	t.Helper()
	var all sync.WaitGroup
	for _, client := range clients {
		all.Go(func() {
			if err := f(client); err != nil {
				t.Errorf("rank %d: %v", client.Rank(), err)
			}
		})
	}
	all.Wait()
}

func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestGetWaitsForSet(t *testing.T) {
	together(t, join(t, listen(t), "", 4), func(c *Client) error {
		if c.Rank() == 0 {
			time.Sleep(20 * time.Millisecond)
			return errors.Join(c.Set(t.Context(), "id", []byte{0, 255}), c.Set(t.Context(), "empty", nil))
		}
		value, err := c.Get(t.Context(), "id")
		if !bytes.Equal(value, []byte{0, 255}) {
			return fmt.Errorf("got %v, %w", value, err)
		}
		return c.Wait(t.Context(), "id", "empty")
	})
}

func TestMeetingsRepeatUnderOneName(t *testing.T) {
	server := listen(t)
	together(t, join(t, server, "", 8), func(c *Client) error {
		for round := range 50 {
			own := []byte{byte(c.Rank()), byte(round)}
			gathered, errGather := c.Gather(t.Context(), "g", own)
			all, errAll := c.AllGather(t.Context(), "a", own)
			if err := errors.Join(errGather, errAll, c.Barrier(t.Context(), "b")); err != nil {
				return err
			}
			if (c.Rank() == 0) != (len(gathered) == 8) || !bytes.Equal(all[5], []byte{5, byte(round)}) {
				return fmt.Errorf("round %d: %v and %v", round, gathered, all)
			}
		}
		return nil
	})
	if left := len(server.store.meetings); left != 0 {
		t.Errorf("%d meetings are still held", left)
	}
}

func TestDeadlinesNameTheMissingRanks(t *testing.T) {
	clients := join(t, listen(t), "", 6)
	for name, operation := range map[string]func(context.Context, *Client) error{
		"barrier": func(ctx context.Context, c *Client) error { return c.Barrier(ctx, "b") },
		"gather":  func(ctx context.Context, c *Client) error { _, err := c.Gather(ctx, "g", nil); return err },
		"get":     func(ctx context.Context, c *Client) error { _, err := c.Get(ctx, "k"); return err },
		"wait":    func(ctx context.Context, c *Client) error { return c.Wait(ctx, "w") },
	} {
		together(t, []*Client{clients[0], clients[4]}, func(c *Client) error {
			err := operation(soon(t), c)
			if !errors.Is(err, context.DeadlineExceeded) || !strings.HasSuffix(err.Error(), "missing ranks 1-3, 5") {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
}

func TestScopesAreApart(t *testing.T) {
	server := listen(t)
	if err := join(t, server, "first", 1)[0].Set(t.Context(), "k", []byte("v")); err != nil {
		t.Fatal(err)
	}
	if value, err := join(t, server, "second", 1)[0].Get(soon(t), "k"); err == nil {
		t.Errorf("read %q from another scope", value)
	}
}

func TestCancelEndsAWait(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(20*time.Millisecond, cancel)
	if err := join(t, listen(t), "", 2)[0].Barrier(ctx, "b"); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestAGatherMayBeLargerThanAMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("moves 100 MB")
	}
	clients := join(t, listen(t), "", 2)
	together(t, clients, func(c *Client) error {
		values, err := c.Gather(t.Context(), "g", bytes.Repeat([]byte{byte(c.Rank())}, MaxValue/2+1))
		if c.Rank() == 0 && (len(values) != 2 || len(values[1]) != MaxValue/2+1 || values[1][0] != 1) {
			return fmt.Errorf("%d values, %w", len(values), err)
		}
		return err
	})
	if err := clients[0].Set(t.Context(), "k", make([]byte, MaxValue+1)); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Error(err)
	}
}

func TestTheSecretIsDemandedAndNeverSent(t *testing.T) {
	server := listen(t)
	if _, err := Dial(t.Context(), Member{Address: server.Address(), Secret: "wrong", Size: 1}); !errors.Is(err, ErrSecret) {
		t.Errorf("with a wrong secret: %v", err)
	}
	conn, err := net.Dial("tcp", server.Address())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var seen bytes.Buffer
	tapped := struct {
		io.Reader
		io.Writer
	}{io.TeeReader(conn, &seen), io.MultiWriter(conn, &seen)}
	if err := introduce(tapped, testSecret); err != nil || bytes.Contains(seen.Bytes(), []byte(testSecret)) {
		t.Errorf("%v: %q", err, &seen)
	}
}

func TestStrangersHarmNobody(t *testing.T) {
	server := listen(t)
	var unauthenticated bytes.Buffer
	if err := writeMessage(&unauthenticated, request{Op: opSet, Keys: []string{"/k"}, Value: []byte("forged"), Size: 1}); err != nil {
		t.Fatal(err)
	}
	for _, junk := range []string{"", "GET / HTTP/1.1\r\n\r\n", "\xff\xff\xff\xff", "\x00\x00\x00\x09{", strings.Repeat(unauthenticated.String(), 2)} {
		conn, err := net.Dial("tcp", server.Address())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if _, err := io.WriteString(conn, junk); err != nil {
			t.Fatal(err)
		}
	}
	clients := join(t, server, "", 2)
	together(t, clients, func(c *Client) error { return c.Barrier(t.Context(), "b") })
	if value, err := clients[0].Get(soon(t), "k"); err == nil {
		t.Errorf("a stranger set %q", value)
	}
}

func TestRanksThatDisagreeAreTold(t *testing.T) {
	s := newStore()
	barrier := request{Op: opBarrier, Keys: []string{"b"}, Size: 3}
	if reply := s.handle(soon(t), barrier); !slices.Equal(reply.Missing, []int{1, 2}) {
		t.Errorf("%+v", reply)
	}
	for want, r := range map[string]request{
		"two processes claim rank 0":  barrier,
		"others began a barrier of 3": {Op: opBarrier, Keys: []string{"b"}, Rank: 1, Size: 2},
		"no rank 3":                   {Op: opBarrier, Keys: []string{"b"}, Rank: 3, Size: 3},
		"takes one key":               {Op: opGet, Size: 1},
	} {
		if reply := s.handle(t.Context(), r); !strings.Contains(reply.Error, want) {
			t.Errorf("want %q, got %+v", want, reply)
		}
	}
}

func TestClockOffset(t *testing.T) {
	secret := NewSecret()
	server, err := Listen("127.0.0.1:0", secret)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	server.store.now = func() time.Time { return time.Now().Add(-time.Hour) }
	client, err := Dial(t.Context(), Member{Address: server.Address(), Secret: secret, Size: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if offset, err := client.ClockOffset(t.Context()); err != nil || (offset+time.Hour).Abs() > time.Second {
		t.Errorf("%v, %v", offset, err)
	}
}

func TestTheServerStaysForARefusedNodeToHearWhy(t *testing.T) {
	server := listen(t)
	var nodes []*Node
	for rank, client := range join(t, server, "", 2) {
		node, err := client.Join(Application{
			Terms: Terms{MinNodes: 2, MaxNodes: 2, MaxRestarts: rank}, NodeRank: rank, Hosting: rank == 0, JoinTimeout: time.Minute,
		}, func(string) {})
		if err != nil {
			t.Fatal(err)
		}
		nodes = append(nodes, node)
	}
	if _, err := nodes[0].Next(t.Context(), 1, nil); err == nil || !strings.Contains(err.Error(), "--max-restarts") {
		t.Fatal(err)
	}
	closed := make(chan error)
	go func() { closed <- server.Close() }()
	select {
	case <-closed:
		t.Fatal("the server left while the refused node was still connected")
	case <-time.After(100 * time.Millisecond):
	}
	nodes[1].Close()
	<-closed
}
