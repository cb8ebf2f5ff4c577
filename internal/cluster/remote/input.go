package remote

// This file sends standard input to the hosts.

import (
	"bytes"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
)

// The values of [Job.InputRank] that are no rank. They mean what --stdin does on one node.
const (
	NoRank      = -1
	EveryRank   = -2
	DefaultRank = -3 // any rank for a terminal, and otherwise rank 0
)

const (
	inputChunk = 64 << 10
	// foregroundPollInterval is how often a job in the background tries to read its terminal.
	foregroundPollInterval = 200 * time.Millisecond
	maxOpenPrompts         = 1024
)

// input is standard input, and the hosts that may get it.
//
// A file or a pipe is copied to all of those. On one node, a terminal's line goes to whichever rank reads it. That
// cannot be seen from here, so a line goes to the host that has last shown a prompt, such as a debugger's.
type input struct {
	file    *os.File
	isTyped bool
	readers []*connection

	mu       sync.Mutex
	prompts  []prompt    // those that have not been answered, the latest last
	answered *connection // the host that got the last line
}

// prompt is a line that a host has left unfinished.
type prompt struct {
	host   *connection
	stream stream
	// isCertain is for one that ends as a debugger's or a question does. It still waits for its answer after more
	// output, which is then another rank's. Any other, such as "Loading...", is over once its line goes on.
	isCertain bool
}

func endsLikeAPrompt(line []byte) bool {
	endings := []string{"db) ", "db++) ", "> ", "? "}

	return slices.ContainsFunc(endings, func(ending string) bool { return bytes.HasSuffix(line, []byte(ending)) })
}

func newInput(file *os.File, rank int, conns []*connection) (*input, error) {
	in := &input{file: file, isTyped: term.IsTerminal(int(file.Fd()))}

	switch {
	case rank == NoRank:
		return in, nil
	case rank == EveryRank || (rank == DefaultRank && in.isTyped) || len(conns) == 1:
		in.readers = conns
	case rank == DefaultRank || rank == 0:
		in.readers = conns[:1]
	default:
		reader, err := hostOfRank(conns, rank)
		if err != nil {
			return nil, err
		}

		in.readers = []*connection{reader}
	}

	in.answered = in.readers[0]

	return in, nil
}

func hostOfRank(conns []*connection, rank int) (*connection, error) {
	total := 0

	for _, conn := range conns {
		if conn.Ranks == cluster.OwnCount {
			return nil, failure.Usagef("--stdin %d needs to know that rank's host; give --nproc as a number", rank)
		}

		total += conn.Ranks
		if rank < total {
			return conn, nil
		}
	}

	return nil, failure.Usagef("--stdin: there is no rank %d among %d", rank, total)
}

// noteOutput looks for a prompt: an unfinished line that is no progress bar. It is safe for concurrent use.
func (in *input) noteOutput(from *connection, to stream, output []byte) {
	if !in.isTyped || !slices.Contains(in.readers, from) {
		return
	}

	in.mu.Lock()
	defer in.mu.Unlock()

	in.prompts = slices.DeleteFunc(in.prompts, func(p prompt) bool {
		return p.host == from && p.stream == to && !p.isCertain
	})

	lastLine := output[bytes.LastIndexByte(output, '\n')+1:]
	if len(lastLine) == 0 || bytes.ContainsRune(lastLine, '\r') {
		return
	}

	in.prompts = append(in.prompts, prompt{host: from, stream: to, isCertain: endsLikeAPrompt(lastLine)})
	in.prompts = in.prompts[max(0, len(in.prompts)-maxOpenPrompts):]
}

// nextReaders returns the hosts that get what has just been read.
func (in *input) nextReaders() []*connection {
	if !in.isTyped {
		return in.readers
	}

	in.mu.Lock()
	defer in.mu.Unlock()

	if last := len(in.prompts) - 1; last >= 0 {
		in.answered = in.prompts[last].host
		in.prompts = in.prompts[:last]
	}

	return []*connection{in.answered}
}

// feed sends the input until it ends. The hosts that are not its readers get an empty one.
func (in *input) feed(conns []*connection) {
	for _, conn := range conns {
		if !slices.Contains(in.readers, conn) {
			conn.link.send(order{InputEnd: true})
		}
	}

	in.forward()

	for _, conn := range in.readers {
		conn.link.send(order{InputEnd: true})
	}
}

func (in *input) forward() {
	// Reading a terminal from the background would stop gorun, and with it the heartbeats. This makes it fail instead.
	signal.Ignore(syscall.SIGTTIN)

	buffer := make([]byte, inputChunk)
	isOpen := func(conn *connection) bool { return conn.open.Err() == nil }

	for slices.ContainsFunc(in.readers, isOpen) {
		n, err := in.file.Read(buffer)

		switch {
		case in.isTyped && errors.Is(err, syscall.EIO):
			time.Sleep(foregroundPollInterval)
		case err != nil:
			return
		default:
			sendInput(buffer[:n], in.nextReaders())
		}
	}
}

// sendInput returns once every reader has taken the data, so that a slow rank slows the writer.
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
