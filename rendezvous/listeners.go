package rendezvous

import (
	"errors"
	"net"
	"sync"
)

// listeners are a server's listening sockets.
//
// Usually there is one, on the port where the nodes meet. But a script written for torchrun expects
// to serve torch's store on that very port. A job may therefore lend it to its ranks for each
// attempt. Established connections are not affected, and new ones come in through a second listener
// on a free port, which [Round.StorePort] names.
type listeners struct {
	address string             // where the nodes meet
	serve   func(net.Listener) // accepts connections in the background, until the listener is closed

	mu      sync.Mutex
	meeting net.Listener // nil while its port is lent
	second  net.Listener // nil until the port is first lent
	closed  bool
}

// lend frees the meeting port. It returns that port, and the one that the server can now be reached on.
func (l *listeners) lend() (lentPort, storePort int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	if l.closed || l.meeting == nil {
		return 0, 0, errors.New("the server does not hold its port")
	}

	if l.second == nil {
		host, _, _ := net.SplitHostPort(l.address) // it came from a listener

		second, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
		if err != nil {
			return 0, 0, err
		}

		l.second = second
		l.serve(second)
	}

	lentPort = portOf(l.meeting)
	err = l.meeting.Close()
	l.meeting = nil

	return lentPort, portOf(l.second), err
}

// reclaim listens on the meeting port again, if it is lent and nothing else has it.
func (l *listeners) reclaim() {
	l.mu.Lock()
	defer l.mu.Unlock()

	if l.closed || l.meeting != nil {
		return
	}

	if meeting, err := net.Listen("tcp", l.address); err == nil {
		l.meeting = meeting
		l.serve(meeting)
	}
}

func (l *listeners) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.closed = true

	var errs []error

	for _, listener := range []net.Listener{l.meeting, l.second} {
		if listener != nil {
			errs = append(errs, listener.Close())
		}
	}

	return errors.Join(errs...)
}

func portOf(listener net.Listener) int {
	return listener.Addr().(*net.TCPAddr).Port
}
