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
	writeTimeout = time.Minute
	acceptPause  = 20 * time.Millisecond
)

// Server serves one job's store.
type Server struct {
	listener net.Listener
	secret   string
	store    *store
	nodes    *coordinator
	stop     context.CancelFunc
	running  sync.WaitGroup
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
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{listener: listener, secret: secret, store: newStore(), nodes: &coordinator{}, stop: stop}
	s.running.Go(func() { s.accept(ctx) })
	return s, nil
}

// Address returns the address that the server listens on.
func (s *Server) Address() string { return s.listener.Addr().String() }

// Close lets the nodes hear the job's verdict, drops every connection, and waits for the server to end.
func (s *Server) Close() error {
	s.nodes.linger()
	s.stop()
	err := s.listener.Close()
	s.running.Wait()
	return err
}

func (s *Server) accept(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := s.listener.Accept()
		if err == nil {
			s.running.Go(func() { _ = s.serve(ctx, conn) }) // a client's fault is the client's to report
		} else if ctx.Err() == nil {
			time.Sleep(acceptPause) // out of file descriptors, most likely
		}
	}
}

func (s *Server) serve(ctx context.Context, conn net.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := errors.Join(conn.SetDeadline(time.Now().Add(handshakeTimeout)), admit(conn, s.secret), conn.SetDeadline(time.Time{})); err != nil {
		return err
	}
	reader := bufio.NewReader(conn)
	for {
		var r request
		if err := readMessage(reader, maxMessage, &r); err != nil {
			return err
		}
		if r.Op == opJoin && r.Application != nil {
			return s.nodes.attend(newLink(conn), reader, *r.Application)
		}
		waiting, cancel := context.WithTimeout(ctx, time.Duration(r.TimeoutMS)*time.Millisecond)
		reply := s.store.handle(waiting, r)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err() // the server closed; that is no time-out
		}
		if err := send(conn, reply); err != nil {
			return err
		}
	}
}

// send splits the reply's values over as many messages as they need.
func send(conn net.Conn, reply response) error {
	const framing = 8 // quotes, a comma and base64's padding
	for {
		count, size := 0, 0
		for count < len(reply.Values) && (count == 0 || size+len(reply.Values[count])+framing <= MaxValue) {
			size += len(reply.Values[count]) + framing
			count++
		}
		part := reply
		part.Values, reply.Values = reply.Values[:count], reply.Values[count:]
		part.More = len(reply.Values) > 0
		if err := errors.Join(conn.SetWriteDeadline(time.Now().Add(writeTimeout)), writeMessage(conn, part)); err != nil || !part.More {
			return err
		}
	}
}
