package remote

// This file merges the hosts' output.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gorun/gorun/launcher"
)

const (
	// stuckReaderTimeout is how long a job that was stopped waits for its last output to be read.
	stuckReaderTimeout = 2 * time.Second
	// sameMessageDelay is how long one host's message waits for the other hosts to say the same.
	sameMessageDelay = 200 * time.Millisecond
	maxHeldMessages  = 256
)

// output is where all hosts' streams go. It is safe for concurrent use.
type output struct {
	stdout, stderr *console // the same if both lead to one file
	messages       *messages
}

// newOutput returns an output on which a slow reader slows the ranks, until ctx ends. onError may be called repeatedly.
func (j Job) newOutput(ctx context.Context, onError func(error)) *output {
	newConsole := func(to io.Writer) *console {
		return &console{ctx: ctx, queue: launcher.NewOutputQueue(to), onError: onError}
	}

	o := &output{
		stdout:   newConsole(j.Files.Stdout),
		messages: &messages{to: j.Messages, hosts: len(j.Hosts), isLabelled: !j.MessagesAreJSON},
	}

	o.stderr = o.stdout
	if !isSameFile(j.Files.Stdout, j.Files.Stderr) {
		o.stderr = newConsole(j.Files.Stderr)
	}

	return o
}

func isSameFile(a, b io.Writer) bool {
	stat := func(w io.Writer) os.FileInfo {
		file, _ := w.(*os.File)
		info, _ := file.Stat() // nil for a nil file, and the same as no other

		return info
	}

	return os.SameFile(stat(a), stat(b))
}

func (o *output) write(host string, to stream, data []byte) {
	switch to {
	case stdoutStream:
		o.stdout.write(host, data)
	case stderrStream:
		o.stderr.write(host, data)
	case messageStream:
		for line := range bytes.Lines(data) {
			o.messages.add(host, string(bytes.TrimSuffix(line, []byte("\n"))))
		}
	}
}

// finish writes what is still held. Only a job that was stopped can have left anything for the reader.
func (o *output) finish() {
	o.messages.release(nil)

	ctx, cancel := context.WithTimeout(context.Background(), stuckReaderTimeout)
	defer cancel()

	_ = o.stdout.queue.Flush(ctx)
	_ = o.stderr.queue.Flush(ctx)
}

// console is a file that the ranks of all hosts write to.
type console struct {
	ctx     context.Context
	queue   *launcher.OutputQueue
	onError func(error)

	mu         sync.Mutex
	unfinished string // the host whose line has no newline yet, if any
}

// write first ends another host's unfinished line, so that no line mixes two hosts.
func (c *console) write(host string, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if c.unfinished != "" && c.unfinished != host {
		data = append([]byte{'\n'}, data...)
	}

	c.unfinished = ""
	if data[len(data)-1] != '\n' {
		c.unfinished = host
	}

	_, _ = c.queue.Write(data) // Flush returns the same error

	if err := c.queue.Flush(c.ctx); err != nil && !errors.Is(err, context.Cause(c.ctx)) {
		c.onError(err)
	}
}

// messages shows gorun's own messages. Most come from every host, and are shown once. The others name their hosts.
type messages struct {
	to         io.Writer
	hosts      int
	isLabelled bool

	mu   sync.Mutex
	held []*message // in the order of their arrival
}

type message struct {
	text  string
	hosts []string
}

func (m *messages) add(host, text string) {
	m.mu.Lock()
	defer m.mu.Unlock()

	i := slices.IndexFunc(m.held, func(held *message) bool {
		return held.text == text && !slices.Contains(held.hosts, host)
	})

	if i < 0 {
		added := &message{text: text}
		time.AfterFunc(sameMessageDelay, func() { m.release(added) })

		i = len(m.held)
		m.held = append(m.held, added)
	}

	m.held[i].hosts = append(m.held[i].hosts, host)

	for len(m.held) > maxHeldMessages || (len(m.held) > 0 && len(m.held[0].hosts) == m.hosts) {
		m.showFirst()
	}
}

// release shows the messages up to and including last, or all of them if last is nil.
func (m *messages) release(last *message) {
	m.mu.Lock()
	defer m.mu.Unlock()

	count := len(m.held)
	if last != nil {
		count = slices.Index(m.held, last) + 1
	}

	for range count {
		m.showFirst()
	}
}

// showFirst is called with m.mu held.
func (m *messages) showFirst() {
	first := m.held[0]
	m.held = m.held[1:]

	label := ""
	if m.isLabelled && len(first.hosts) < m.hosts {
		label = "[" + nameSome(slices.Sorted(slices.Values(first.hosts))) + "] "
	}

	fmt.Fprintf(m.to, "%s%s\n", label, first.text)
}
