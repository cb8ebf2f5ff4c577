package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/launcher"
)

const (
	// exitTimeout is how long ssh has to exit by itself, once its output has ended.
	exitTimeout = time.Second
	// maxBannerBytes bounds what a login script may print before the agent starts.
	maxBannerBytes = 1 << 20

	statusNotExecutable = 126
	statusNotFound      = 127
)

var errSilent = fmt.Errorf("nothing heard for %s", maxSilentIntervals*heartbeatInterval)

// connection is the user's gorun's end of the connection to one agent.
type connection struct {
	cluster.Share
	hello

	link   *link[report, order]
	orders *launcher.OutputQueue // so that a stuck connection blocks no sender

	// open ends when the connection is dropped. Its cause says why, unless the agent ended it.
	open context.Context
	drop context.CancelCauseFunc

	ssh     *exec.Cmd
	sshSaid tail
	sshDone chan struct{}
	reports *bufio.Reader

	port       chan int
	inputTaken chan struct{}
}

// dial starts an agent with the command, and waits for its hello. ctx ending drops the connection, then or later.
func dial(ctx context.Context, share cluster.Share, command []string, timeout time.Duration) (*connection, error) {
	c := &connection{Share: share, port: make(chan int, 1), inputTaken: make(chan struct{}, 1)}
	c.open, c.drop = context.WithCancelCause(ctx)

	if err := c.start(command); err != nil {
		c.drop(nil)

		return nil, err
	}

	overdue := time.AfterFunc(timeout, func() {
		c.drop(failure.Errorf(failure.Timeout,
			"no answer in %s; if its login is that slow, raise --rdzv-conf read_timeout", timeout))
	})
	defer overdue.Stop()

	if err := c.readGreeting(); err != nil {
		c.close()

		return nil, err
	}

	first, err := c.link.receive(true)
	if err != nil || first.Hello == nil {
		return nil, c.explainLoss()
	}

	c.hello = *first.Hello
	c.link.keepAlive(c.open, func() { c.drop(errSilent) })

	return c, nil
}

func (c *connection) start(command []string) error {
	sshStdin, orders, errStdin := os.Pipe()
	reports, sshStdout, errStdout := os.Pipe()

	// Each of these may be nil, which Close allows.
	defer sshStdin.Close()
	defer sshStdout.Close()

	context.AfterFunc(c.open, func() {
		orders.Close()
		reports.Close()
	})

	if err := errors.Join(errStdin, errStdout); err != nil {
		return err
	}

	c.ssh = exec.CommandContext(c.open, command[0], command[1:]...)
	c.ssh.Stdin = sshStdin
	c.ssh.Stdout = sshStdout
	c.ssh.Stderr = &c.sshSaid
	c.ssh.WaitDelay = exitTimeout
	// In a session of its own, ssh gets no Ctrl-C: the ranks are to be signalled, and their last output read.
	c.ssh.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	c.ssh.Cancel = func() error { return syscall.Kill(-c.ssh.Process.Pid, syscall.SIGKILL) }

	if err := c.ssh.Start(); err != nil {
		return err
	}

	c.sshDone = make(chan struct{})

	go func() {
		_ = c.ssh.Wait() // ProcessState has all that the error says

		close(c.sshDone)
	}()

	c.reports = bufio.NewReader(reports)
	c.orders = launcher.NewOutputQueue(orders)
	c.link = newLink[report, order](c.reports, c.orders)

	return nil
}

// readGreeting reads up to the end of the agent's greeting, and checks its version.
func (c *connection) readGreeting() error {
	for read := 0; read < maxBannerBytes; {
		line, err := c.reports.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return c.explainLoss()
		}

		read += len(line)

		if _, theirs, isVersion := strings.Cut(string(line), versionPrefix); isVersion {
			return c.checkVersion(strings.TrimSpace(theirs))
		}
	}

	return errors.New("its login prints without end; make the shell's start-up files silent without a terminal")
}

func (c *connection) checkVersion(theirs string) error {
	const advice = "install the same gorun on every host"

	if theirs != version.String() {
		return failure.Usagef("it has gorun %.40s, and this is %s; %s", theirs, version.String(), advice)
	}

	line, _ := c.reports.ReadSlice('\n') // a release without an agent prints no more

	switch string(line) {
	case greeting + "\n":
		return nil
	case greeting + "\r\n":
		return failure.Usagef("the connection has a terminal, which would garble it; pass -T to ssh, and not -t")
	default:
		return failure.Usagef("it has another build of gorun %s; %s", theirs, advice)
	}
}

// serve passes the agent's output on until it exits, and returns its node's error.
func (c *connection) serve(out *output, in *input) error {
	for {
		received, err := c.link.receive(true)

		switch {
		case err != nil:
			return c.errorf(failure.Other, "lost the connection to %s: %w", c.Name, c.explainLoss())
		case received.Exit != nil:
			c.close()

			return c.errorOf(*received.Exit)
		case received.Output != nil:
			in.noteOutput(c, received.Stream, received.Output)
			out.write(c.Name, received.Stream, received.Output)
		case received.Port != 0:
			c.port <- received.Port
		case received.InputTaken:
			c.inputTaken <- struct{}{}
		}
	}
}

// errorOf turns an agent's exit into its node's error again.
func (c *connection) errorOf(result exit) error {
	if result.Status == 0 {
		return nil
	}

	failed := c.errorf(result.Kind, "%s", result.Message)
	if isOneHosts(failed) {
		failed = c.errorf(result.Kind, "on %s: %s", c.Name, result.Message)
	}

	failed.Status = result.Status

	return failed
}

func (c *connection) errorf(kind failure.Kind, format string, args ...any) *failure.Error {
	return failure.New(kind, fmt.Errorf(format, args...)).At(failure.NoRank, c.Name)
}

// isOneHosts reports whether the other nodes may not know of the error, as of one from before its node joined them.
func isOneHosts(err error) bool {
	return failure.Is(err, failure.Other) || failure.Is(err, failure.Usage)
}

// close ends the connection, after giving ssh a moment to exit by itself.
func (c *connection) close() {
	select {
	case <-c.sshDone:
	case <-time.After(exitTimeout):
	}

	c.drop(io.EOF)
	<-c.sshDone
}

// explainLoss closes a connection that has failed, and says why it did.
func (c *connection) explainLoss() error {
	cause := context.Cause(c.open)

	c.close()

	if cause != nil {
		return cause
	}

	said := c.sshSaid.lastLines()
	if said == "" {
		said = "the remote shell ended (" + c.ssh.ProcessState.String() + ")"
	}

	status := c.ssh.ProcessState.ExitCode()
	hasStarted := c.Network.Hostname != ""

	switch {
	case hasStarted:
		return errors.New(said)
	case status == statusNotFound || status == statusNotExecutable:
		return failure.Usagef("it has no gorun that runs (%s); "+
			"install gorun there at the same path as here, or on the PATH of a shell that ssh starts", said)
	default:
		return fmt.Errorf("%s; check that `ssh %s true` works without a prompt", strings.TrimSuffix(said, "."), c.Name)
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	text []byte
}

func (t *tail) Write(data []byte) (int, error) {
	const maxBytes = 1 << 10

	t.text = append(t.text, data...)
	t.text = t.text[max(0, len(t.text)-maxBytes):]

	return len(data), nil
}

// lastLines returns the last two lines as one. ssh often gives the cause, and then "Connection closed".
func (t *tail) lastLines() string {
	lines := strings.FieldsFunc(strings.ToValidUTF8(string(t.text), "?"), func(r rune) bool {
		return r == '\n' || r == '\r'
	})

	return strings.Join(lines[max(0, len(lines)-2):], " ")
}
