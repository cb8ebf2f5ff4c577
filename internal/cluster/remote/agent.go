package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

const (
	// maxOutputChunk is above the longest line that the launcher keeps whole.
	maxOutputChunk = 256 << 10
	// partialLineDelay is how long the start of a line waits for its end, before it is taken for a prompt.
	partialLineDelay = 200 * time.Millisecond
	// lastOutputTimeout ends the wait for a pipe that a process outside the job has kept open.
	lastOutputTimeout = time.Second
)

// Node is the part of a job that an agent runs. The working directory and the environment have been set for it.
type Node struct {
	Args       []string // the user's command line
	Assignment cluster.Assignment
	// Files and Messages lead to the user's gorun. Messages takes what gorun itself has to say.
	Files    launcher.Files
	Messages *os.File
}

// agent is a host's end of the connection.
type agent struct {
	link *link[order, report]

	jobs  chan *jobOrder
	input chan order

	isFinishing atomic.Bool // the node has ended, so no more output will come
	forwarders  sync.WaitGroup
	readEnds    []*os.File
	writeEnds   []*os.File
}

// Serve is an agent's main function. It calls run with the node that it is sent, and reports run's error. If the
// connection is lost, it returns without waiting for run, and the process must exit. ctx ends the wait for a job.
func Serve(ctx context.Context, from io.Reader, to io.Writer, run func(*Node) error) {
	// The first newline ends whatever a login script has printed.
	fmt.Fprintf(to, "\n%s%s\n%s\n", versionPrefix, version.String(), greeting)

	// A stopped agent could not hear that it is to continue.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTSTP)

	a := &agent{link: newLink[order, report](from, to), jobs: make(chan *jobOrder, 1), input: make(chan order, 1)}
	a.link.send(report{Hello: &hello{Network: ownNetwork(), Topology: cluster.TopologyAddress(os.Getenv)}})

	connected, disconnect := context.WithCancel(context.Background())
	defer disconnect()

	a.link.keepAlive(connected, disconnect)

	go func() {
		defer disconnect()

		a.takeOrders()
	}()

	go func() {
		defer disconnect()

		a.link.send(report{Exit: exitOf(a.runJob(ctx, run))})
	}()

	<-connected.Done()
}

// takeOrders returns when the connection ends.
func (a *agent) takeOrders() {
	isSuspended := false // the user's gorun, which then sends no heartbeats

	for {
		received, err := a.link.receive(!isSuspended)

		switch {
		case err != nil:
			return
		case received.Job != nil:
			a.jobs <- received.Job
		case received.Input != nil || received.InputEnd:
			a.input <- received
		case received.Signal != 0:
			isSuspended = received.Signal == syscall.SIGTSTP
			_ = syscall.Kill(os.Getpid(), received.Signal) // a process may always signal itself
		}
	}
}

// runJob waits for the job, and runs it until all of its output has been sent.
func (a *agent) runJob(ctx context.Context, run func(*Node) error) error {
	var job *jobOrder

	select {
	case job = <-a.jobs:
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	if err := job.Environment.apply(); err != nil {
		return err
	}

	if err := enterFirst(job.Dirs); err != nil {
		return err
	}

	node := &Node{Args: job.Args}

	defer a.finishOutput()

	if err := a.openStreams(node, job.SharesOutput); err != nil {
		return err
	}

	if err := a.assign(node, job); err != nil {
		return err
	}

	return run(node)
}

// enterFirst changes to the first of the directories that this host has.
func enterFirst(dirs []string) (err error) {
	for _, dir := range dirs {
		if err = os.Chdir(dir); err == nil {
			return os.Setenv("PWD", dir)
		}
	}

	return failure.Usagef("%w; start gorun in a directory that every host has, or name one with -wdir", err)
}

// assign gives the node its place. On node 0 it starts the rendezvous, so that no other node has to wait for it.
func (a *agent) assign(node *Node, job *jobOrder) error {
	node.Assignment = cluster.Assignment{
		ByAgent:      true,
		InputIsTyped: job.InputIsTyped,
		NodeRank:     job.NodeRank,
		NodeSizes:    job.NodeSizes,
		Endpoint:     job.Endpoint,
		Secret:       job.Secret,
	}

	if job.NodeRank > 0 || len(job.NodeSizes) == 1 {
		return nil
	}

	server, err := rendezvous.Listen(job.Endpoint, job.Secret)
	if err != nil {
		return failure.Usagef("cannot hold the rendezvous: %w; choose another --master-port, or leave it out", err)
	}

	listening := netip.MustParseAddrPort(server.Address())
	if listening.Addr().IsUnspecified() {
		listening = netip.AddrPortFrom(netip.MustParseAddr(loopback), listening.Port())
	}

	node.Assignment.Server = server
	node.Assignment.Endpoint = listening.String()

	a.link.send(report{Port: int(listening.Port())})

	return nil
}

func (a *agent) openStreams(node *Node, sharesOutput bool) error {
	stdin, inputEnd, errStdin := os.Pipe()
	stdout, errStdout := a.openOutput(stdoutStream)
	stderr, errStderr := a.openOutput(stderrStream)
	messages, errMessages := a.openOutput(messageStream)

	if err := errors.Join(errStdin, errStdout, errStderr, errMessages); err != nil {
		return err
	}

	if sharesOutput {
		stderr = stdout
	}

	node.Files = launcher.Files{Stdin: stdin, Stdout: stdout, Stderr: stderr}
	node.Messages = messages

	go a.feedInput(inputEnd)

	return nil
}

func (a *agent) feedInput(pipe *os.File) {
	defer pipe.Close()

	for received := range a.input {
		if _, err := pipe.Write(received.Input); err != nil || received.InputEnd {
			return
		}

		a.link.send(report{InputTaken: true})
	}
}

// openOutput returns a pipe whose content is sent as the stream.
func (a *agent) openOutput(to stream) (*os.File, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}

	a.readEnds = append(a.readEnds, readEnd)
	a.writeEnds = append(a.writeEnds, writeEnd)
	a.forwarders.Go(func() { a.forward(readEnd, to) })

	return writeEnd, nil
}

// forward sends a pipe's content, cut at the ends of lines so that those of different hosts do not mix.
func (a *agent) forward(pipe *os.File, to stream) {
	buffer := make([]byte, maxOutputChunk)
	held := 0 // the start of a line, at the start of the buffer

	for {
		n, err := pipe.Read(buffer[held:])
		filled := held + n

		end := bytes.LastIndexByte(buffer[:filled], '\n') + 1
		if err != nil || (end == 0 && filled == len(buffer)) {
			end = filled
		}

		if end > 0 {
			a.link.send(report{Stream: to, Output: buffer[:end]})
		}

		// A deadline that passes with nothing held is the last one.
		if err != nil && (held == 0 || !errors.Is(err, os.ErrDeadlineExceeded)) {
			return
		}

		isSameLine := end == 0 && held > 0
		held = copy(buffer, buffer[end:filled])

		if !isSameLine {
			a.renewDeadline(pipe, held > 0)
		}
	}
}

func (a *agent) renewDeadline(pipe *os.File, holdsPartialLine bool) {
	// These calls fail only on a closed file.
	if holdsPartialLine {
		_ = pipe.SetReadDeadline(time.Now().Add(partialLineDelay))

		return
	}

	// The flag is read after the deadline is cleared, so that the one from finishOutput cannot be lost.
	_ = pipe.SetReadDeadline(time.Time{})

	if a.isFinishing.Load() {
		_ = pipe.SetReadDeadline(time.Now().Add(lastOutputTimeout))
	}
}

// finishOutput waits until all that the node wrote has been sent.
func (a *agent) finishOutput() {
	a.isFinishing.Store(true)

	for i, readEnd := range a.readEnds {
		a.writeEnds[i].Close()

		_ = readEnd.SetReadDeadline(time.Now().Add(lastOutputTimeout))
	}

	a.forwarders.Wait()
}

func exitOf(err error) *exit {
	if err == nil {
		return &exit{}
	}

	result := &exit{Status: failure.Status(err), Message: err.Error()}
	if failed, isFailure := errors.AsType[*failure.Error](err); isFailure {
		result.Kind = failed.Kind
	}

	return result
}
