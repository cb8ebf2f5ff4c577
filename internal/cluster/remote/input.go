package remote

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
)

// The values of [Job.InputRank] that are no rank.
const (
	NoRank    = -1
	EveryRank = -2
)

const (
	inputChunk = 64 << 10
	// foregroundPollInterval is how often a job in the background tries to read its terminal.
	foregroundPollInterval = 200 * time.Millisecond
)

// inputReaders returns the connections to the hosts that get standard input.
func inputReaders(conns []*connection, rank int) ([]*connection, error) {
	switch {
	case rank == NoRank:
		return nil, nil
	case rank == EveryRank || len(conns) == 1:
		return conns, nil
	case rank == 0:
		return conns[:1], nil
	}

	total := 0

	for _, conn := range conns {
		if conn.Ranks == cluster.OwnCount {
			return nil, failure.Usagef("--stdin %d needs to know that rank's host; give --nproc as a number", rank)
		}

		total += conn.Ranks
		if rank < total {
			return []*connection{conn}, nil
		}
	}

	return nil, failure.Usagef("--stdin: there is no rank %d among %d", rank, total)
}

// feedInput gives the readers standard input, and the other hosts an empty one.
func feedInput(stdin *os.File, conns, readers []*connection) {
	for _, conn := range conns {
		if !slices.Contains(readers, conn) {
			conn.link.send(order{InputEnd: true})
		}
	}

	forwardInput(stdin, readers)

	for _, conn := range readers {
		conn.link.send(order{InputEnd: true})
	}
}

// forwardInput sends the file to the readers until it ends, no faster than the slowest takes it.
func forwardInput(stdin *os.File, readers []*connection) {
	// Reading a terminal from the background would stop gorun, and with it the heartbeats. This makes it fail instead.
	signal.Ignore(syscall.SIGTTIN)

	buffer := make([]byte, inputChunk)
	isOpen := func(conn *connection) bool { return conn.open.Err() == nil }

	for slices.ContainsFunc(readers, isOpen) {
		n, err := stdin.Read(buffer)

		switch {
		case errors.Is(err, syscall.EIO) && term.IsTerminal(int(stdin.Fd())):
			time.Sleep(foregroundPollInterval)
		case err != nil:
			return
		default:
			sendInput(buffer[:n], readers)
		}
	}
}

func sendInput(data []byte, readers []*connection) {
	for _, conn := range readers {
		conn.link.send(order{Input: data})
	}

	for _, conn := range readers {
		select {
		case <-conn.inputTaken:
		case <-conn.open.Done():
		}
	}
}
