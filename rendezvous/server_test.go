package rendezvous

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

// listen starts a server on loopback.
func listen(t *testing.T) *Server {
	t.Helper()

	server, err := Listen("127.0.0.1:0", testSecret)
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() { server.Close() })

	return server
}

func dialRanksOverTCP(t *testing.T, server *Server, size int) []*Client {
	t.Helper()

	clients := make([]*Client, size)

	for rank := range clients {
		client, err := Dial(t.Context(), Member{Address: server.Address(), Secret: testSecret, Rank: rank, Size: size})
		if err != nil {
			t.Fatal(err)
		}

		t.Cleanup(func() { client.Close() })
		clients[rank] = client
	}

	return clients
}

// dialWithoutHandshake opens a bare connection to the server.
func dialWithoutHandshake(t *testing.T, server *Server) net.Conn {
	t.Helper()

	conn, err := net.Dial("tcp", server.Address())
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() { conn.Close() })

	return conn
}

func TestAGatherMayBeLargerThanAMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("moves 100 MB")
	}

	const size = MaxValue/2 + 1

	clients := dialRanksOverTCP(t, listen(t), 2)

	onEachRank(t, clients, func(c *Client) error {
		values, err := c.Gather(t.Context(), "g", bytes.Repeat([]byte{byte(c.Rank())}, size))
		if err != nil || c.Rank() != 0 {
			return err
		}

		if len(values) != 2 || len(values[1]) != size || values[1][0] != 1 {
			return fmt.Errorf("gathered %d values, without rank 1's", len(values))
		}

		return nil
	})

	wantError(t, clients[0].Set(t.Context(), "k", make([]byte, MaxValue+1)), "over the limit")
}

func TestTheSecretIsDemandedAndNeverSent(t *testing.T) {
	server := listen(t)

	_, err := Dial(t.Context(), Member{Address: server.Address(), Secret: NewSecret(), Size: 1})
	if !errors.Is(err, ErrSecret) {
		t.Errorf("with a wrong secret: got %v, want %v", err, ErrSecret)
	}

	var traffic bytes.Buffer

	conn := dialWithoutHandshake(t, server)
	tapped := readWriter{io.TeeReader(conn, &traffic), io.MultiWriter(conn, &traffic)}

	if err := clientHandshake(tapped, testSecret); err != nil {
		t.Fatal(err)
	}

	if bytes.Contains(traffic.Bytes(), []byte(testSecret)) {
		t.Errorf("the secret is in %q", &traffic)
	}
}

func TestConnectionsWithoutTheSecretChangeNothing(t *testing.T) {
	server := listen(t)

	var set bytes.Buffer
	if err := writeMessage(&set, request{Op: opSet, Keys: []string{"/k"}, Value: []byte("v"), Size: 1}); err != nil {
		t.Fatal(err)
	}

	for _, junk := range []string{
		"",
		"GET / HTTP/1.1\r\n\r\n",
		"\xff\xff\xff\xff",
		"\x00\x00\x00\x09{",
		strings.Repeat(set.String(), 2),
	} {
		if _, err := io.WriteString(dialWithoutHandshake(t, server), junk); err != nil {
			t.Fatal(err)
		}
	}

	clients := dialRanksOverTCP(t, server, 2)
	onEachRank(t, clients, func(c *Client) error { return c.Barrier(t.Context(), "b") })

	_, err := clients[0].Get(shortDeadline(t), "k")
	wantError(t, err, "nobody set")
}

func TestACancelledDialReturnsTheCause(t *testing.T) {
	cause := &Ending{Message: "a node has joined"}

	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)

	_, err := Dial(ctx, Member{Address: listen(t).Address(), Secret: testSecret, Size: 1})
	if !errors.Is(err, cause) {
		t.Errorf("got %v, want %v", err, cause)
	}
}
