package launcher

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// ReservePort finds a free TCP port for MASTER_PORT. Until the reservation is closed the kernel gives
// the port to no other job. Rank 0 can still bind it, because the reserving socket never listens.
func ReservePort() (port int, reservation io.Closer, err error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, fmt.Errorf("reserving a port: %w", err)
	}

	socket := os.NewFile(uintptr(fd), "port")

	port, err = bindSharedPort(fd)
	if err != nil {
		socket.Close()

		return 0, nil, fmt.Errorf("reserving a port: %w", err)
	}

	return port, socket, nil
}

// bindSharedPort binds the socket to a free port, and then lets other sockets bind that port by number.
func bindSharedPort(fd int) (int, error) {
	// Binding comes first: with SO_REUSEADDR already set, the kernel may pick a port that is reserved.
	if err := unix.Bind(fd, &unix.SockaddrInet4{}); err != nil {
		return 0, err
	}

	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return 0, err
	}

	address, err := unix.Getsockname(fd)
	if err != nil {
		return 0, err
	}

	return address.(*unix.SockaddrInet4).Port, nil
}
