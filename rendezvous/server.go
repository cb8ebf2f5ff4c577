package rendezvous

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	writeTimeout     = time.Minute
	acceptRetryDelay = 20 * time.Millisecond
	// disconnectCheckDelay is how long a request waits before the server watches for its client's death.
	// Most are answered sooner, and need no second goroutine.
	disconnectCheckDelay = 10 * time.Millisecond
)

// errClientGone is the cause of a request's context whose client disconnected while it waited.
var errClientGone = errors.New("the client disconnected")

// Server serves one job's store, and coordinates its nodes.
type Server struct {
	listeners   *listeners
	secret      string
	store       *store
	coordinator *coordinator

	stop       context.CancelFunc
	goroutines sync.WaitGroup
}

// Listen starts a server on the TCP address, for clients that know the secret.
func Listen(address, secret string) (*Server, error) {
	if secret == "" {
		return nil, errors.New("rendezvous: the secret is empty")
	}

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}

	return newServer(listener, secret), nil
}

func newServer(listener net.Listener, secret string) *Server {
	ctx, stop := context.WithCancel(context.Background())
	store := newStore()

	s := &Server{
		secret:      secret,
		store:       store,
		coordinator: &coordinator{store: store},
		stop:        stop,
	}
	s.listeners = &listeners{
		address: listener.Addr().String(),
		meeting: listener,
		serve:   func(listener net.Listener) { s.goroutines.Go(func() { s.accept(ctx, listener) }) },
	}
	s.coordinator.listeners = s.listeners
	s.listeners.serve(listener)

	return s
}

// Address returns the address that the server listens on.
func (s *Server) Address() string { return s.listeners.address }

// Close gives the nodes a moment to hear how the job ended. It then drops every connection, and waits
// for the server to stop.
func (s *Server) Close() error {
	s.coordinator.linger()
	s.stop()

	err := s.listeners.close()
	s.goroutines.Wait()

	return err
}

func (s *Server) accept(ctx context.Context, listener net.Listener) {
	for ctx.Err() == nil {
		conn, err := listener.Accept()

		switch {
		case err == nil:
			s.goroutines.Go(func() { _ = s.serve(ctx, conn) }) // the client sees the error, and reports it
		case errors.Is(err, net.ErrClosed):
			return
		case ctx.Err() == nil:
			time.Sleep(acceptRetryDelay) // out of file descriptors, most likely
		}
	}
}

// serve answers one client's requests until its connection ends, or ctx does.
func (s *Server) serve(ctx context.Context, conn net.Conn) error {
	defer conn.Close()

	disarm := context.AfterFunc(ctx, func() { conn.Close() })
	defer disarm()

	if err := s.authenticate(conn); err != nil {
		return err
	}

	reader := bufio.NewReader(conn)

	for {
		var r request
		if err := readMessage(reader, maxMessage, &r); err != nil {
			return err
		}

		if r.Op == opJoin && r.Application != nil {
			s.coordinator.serveNode(newLink(conn, reader), r)

			return nil
		}

		if err := s.answer(ctx, conn, reader, r); err != nil {
			return err
		}
	}
}

func (s *Server) authenticate(conn net.Conn) error {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}

	if err := serverHandshake(conn, s.secret); err != nil {
		return err
	}

	return conn.SetDeadline(time.Time{})
}

// answer carries out one request and sends the response. A request stops waiting if its client disconnects.
func (s *Server) answer(ctx context.Context, conn net.Conn, reader *bufio.Reader, r request) error {
	connected, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	waiting, stopTimer := context.WithTimeout(connected, time.Duration(r.TimeoutMS)*time.Millisecond)
	defer stopTimer()

	stopWatching := watchForDisconnect(reader, func() { cancel(errClientGone) })
	reply := s.store.handle(waiting, r)
	readerIsFree := stopWatching()

	// A server that is closing, or a client that is gone, is no missed deadline.
	if connected.Err() != nil {
		return context.Cause(connected)
	}

	if err := writeResponse(conn, reply); err != nil {
		return err
	}

	<-readerIsFree

	return nil
}

// watchForDisconnect calls onDisconnect if the connection ends. The channel that stop returns is closed
// once the watch has let go of the reader, which at the latest is when the next request arrives.
func watchForDisconnect(reader *bufio.Reader, onDisconnect func()) (stop func() <-chan struct{}) {
	done := make(chan struct{})

	watch := time.AfterFunc(disconnectCheckDelay, func() {
		defer close(done)

		if _, err := reader.Peek(1); err != nil {
			onDisconnect()
		}
	})

	return func() <-chan struct{} {
		if watch.Stop() {
			close(done)
		}

		return done
	}
}

// writeResponse spreads the response's values over as many messages as they need.
func writeResponse(conn net.Conn, reply response) error {
	remaining := reply.Values

	for {
		count := valuesThatFit(remaining)

		part := reply
		part.Values, remaining = remaining[:count], remaining[count:]
		part.More = len(remaining) > 0

		if err := conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
			return err
		}

		if err := writeMessage(conn, part); err != nil {
			return err
		}

		if !part.More {
			return nil
		}
	}
}

// valuesThatFit returns how many of the first values go into one message. The first always does.
func valuesThatFit(values [][]byte) int {
	const framing = 8 // quotes, a comma and base64's padding

	size := 0

	for i, value := range values {
		size += len(value) + framing
		if i > 0 && size > MaxValue {
			return i
		}
	}

	return len(values)
}
