package kit

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// Tenant is a running program that prints "ready", and then answers each line of input with a number. The scenario
// "tenant" of tests/fixtures/limits is one.
type Tenant struct {
	*exec.Cmd

	input  io.WriteCloser
	output *bufio.Scanner
	stderr strings.Builder
}

// StartTenant starts a command, with env added to this process's environment, and waits until it is ready.
func StartTenant(env []string, argv ...string) (*Tenant, error) {
	t := &Tenant{Cmd: exec.Command(argv[0], argv[1:]...)}
	t.Env = append(os.Environ(), env...)
	t.Stderr = &t.stderr
	t.WaitDelay = pipeTimeout

	var err error
	if t.input, err = t.StdinPipe(); err != nil {
		return nil, err
	}

	output, err := t.StdoutPipe()
	if err != nil {
		return nil, err
	}
	t.output = bufio.NewScanner(output)

	if err := t.Start(); err != nil {
		return nil, err
	}

	if line := t.readLine(); line != "ready" {
		return nil, fmt.Errorf("%q printed %q: %s", argv, line, t.Kill())
	}
	return t, nil
}

// readLine returns "" if the tenant has ended or hung.
func (t *Tenant) readLine() string {
	overdue := time.AfterFunc(commandTimeout, func() { _ = t.Process.Kill() })
	defer overdue.Stop()

	t.output.Scan()
	return t.output.Text()
}

// Ask sends a command, and returns the answer.
func (t *Tenant) Ask(command string) (float64, error) {
	if _, err := fmt.Fprintln(t.input, command); err != nil {
		return 0, err
	}

	answer, err := strconv.ParseFloat(t.readLine(), 64)
	if err != nil {
		return 0, fmt.Errorf("%s: %w: %s", command, err, t.Kill())
	}
	return answer, nil
}

// Finish lets the tenant exit by itself, and returns its standard error.
func (t *Tenant) Finish() string {
	overdue := time.AfterFunc(commandTimeout, func() { _ = t.Process.Kill() })
	defer overdue.Stop()

	t.input.Close()
	_ = t.Wait() // it may have been killed, or waited for already
	return t.stderr.String()
}

// Kill ends the tenant with SIGKILL, and returns its standard error.
func (t *Tenant) Kill() string {
	_ = t.Process.Kill() // it may have ended
	return t.Finish()
}
