package launcher

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// SocketPair returns two connected sockets. ours supports deadlines, and can be closed during a read.
// theirs is in blocking mode, as a child expects.
func SocketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, explainResourceLimit(fmt.Errorf("socketpair: %w", err))
	}

	if err := unix.SetNonblock(fds[0], true); err != nil {
		unix.Close(fds[0])
		unix.Close(fds[1])

		return nil, nil, fmt.Errorf("socketpair: %w", err)
	}

	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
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
