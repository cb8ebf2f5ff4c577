package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// SocketPair returns two connected sockets. ours supports deadlines, and can be closed during a read.
// theirs is in blocking mode, as a child expects.
func SocketPair() (ours, theirs *os.File, err error) {
	open, theirs, err := LazySocketPair()
	if err != nil {
		return nil, nil, err
	}

	return open(), theirs, nil
}

// LazySocketPair is [SocketPair], but our end is a function that always returns the same file. Until its first call,
// Go's poller does not watch the socket, so nothing that the child does wakes this process.
// The caller must close it with ours().Close(), even if it was never used.
func LazySocketPair() (ours func() *os.File, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, explainResourceLimit(fmt.Errorf("socketpair: %w", err))
	}

	ours = sync.OnceValue(func() *os.File { return pollableSocket(fds[0]) })

	return ours, os.NewFile(uintptr(fds[1]), "socket"), nil
}

// pollableSocket returns a file that supports deadlines, and whose reads wait without holding a thread.
func pollableSocket(fd int) *os.File {
	_ = unix.SetNonblock(fd, true) // it cannot fail on an open socket

	return os.NewFile(uintptr(fd), "socket")
}

// explainResourceLimit adds the fix to an error that comes from a limit on files or processes.
func explainResourceLimit(err error) error {
	switch {
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w; raise `ulimit -n` or start fewer ranks", err)
	case errors.Is(err, unix.EAGAIN):
		return fmt.Errorf("%w; raise `ulimit -u` or start fewer ranks", err)
	default:
		return err
	}
}

// fileSender writes to a Unix socket, and passes files along with the next write.
type fileSender struct {
	socket  *os.File
	pending []*os.File // at most specsPerCommand
}

func (s *fileSender) Write(data []byte) (int, error) {
	if len(s.pending) == 0 || len(data) == 0 {
		return s.socket.Write(data)
	}

	var fds []int
	for _, file := range s.pending {
		fds = append(fds, int(file.Fd()))
	}

	s.pending = nil

	if err := s.sendByte(data[0], unix.UnixRights(fds...)); err != nil {
		return 0, err
	}

	written, err := s.socket.Write(data[1:])

	return 1 + written, err
}

// sendByte sends one byte with a control message, within the socket's deadline.
func (s *fileSender) sendByte(value byte, control []byte) error {
	raw, err := s.socket.SyscallConn()
	if err != nil {
		return err
	}

	var sendErr error

	err = raw.Write(func(fd uintptr) (isDone bool) {
		sendErr = unix.Sendmsg(int(fd), []byte{value}, control, nil, unix.MSG_NOSIGNAL)

		return !errors.Is(sendErr, unix.EAGAIN)
	})

	return errors.Join(err, sendErr)
}

// fileReceiver reads from a Unix socket, and keeps the files that come with the bytes.
type fileReceiver struct {
	socket   *os.File
	received []int // in the order that they were sent; they are closed on exec
}

func (r *fileReceiver) Read(data []byte) (count int, err error) {
	raw, err := r.socket.SyscallConn()
	if err != nil {
		return 0, err
	}

	waitErr := raw.Read(func(fd uintptr) (isDone bool) {
		count, err = r.receive(int(fd), data)

		return !errors.Is(err, unix.EAGAIN)
	})

	return count, cmp.Or(waitErr, err)
}

// receive reads what has arrived, and does not wait.
func (r *fileReceiver) receive(fd int, data []byte) (int, error) {
	const bytesPerFile = 4

	control := make([]byte, unix.CmsgSpace(specsPerCommand*bytesPerFile))
	count, controlCount, flags, _, err := unix.Recvmsg(fd, data, control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)

	switch {
	case err != nil:
		return 0, err
	case count == 0:
		return 0, io.EOF
	case flags&unix.MSG_CTRUNC != 0:
		return 0, unix.EMFILE // the buffer is large enough, so it was the descriptor table that was full
	}

	return count, r.keep(control[:controlCount])
}

func (r *fileReceiver) keep(control []byte) error {
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil {
		return err
	}

	for _, message := range messages {
		fds, err := unix.ParseUnixRights(&message)
		if err != nil {
			return err
		}

		r.received = append(r.received, fds...)
	}

	return nil
}
