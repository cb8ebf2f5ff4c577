package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

const (
	// tenantMemoryCap is far above what the tenants need. That they see it proves that an interposer intercepts.
	tenantMemoryCap = 60 << 30
	answerTimeout   = 2 * time.Minute
)

// pytorchTenant is a running program that answers each line of its input with a line of figures.
type pytorchTenant struct {
	command *exec.Cmd
	stdin   io.WriteCloser
	stdout  *bufio.Reader
	stderr  bytes.Buffer
}

func startPyTorchTenant(node *sharedNode, role string, env ...string) *pytorchTenant {
	python := kit.Python()
	env = append(env, fmt.Sprint("CUDA_DEVICE_MEMORY_LIMIT=", tenantMemoryCap))

	return startTenant(node.command(env, python, kit.Path("tests/gpu/testdata/tenant.py"), role))
}

func startTenant(command *exec.Cmd) *pytorchTenant {
	tenant := &pytorchTenant{command: command}
	tenant.stdin = must(tenant.command.StdinPipe())
	tenant.stdout = bufio.NewReader(must(tenant.command.StdoutPipe()))
	if command.Stderr == nil {
		command.Stderr = &tenant.stderr
	}
	check(tenant.command.Start())
	return tenant
}

func (t *pytorchTenant) ask(words ...any) *pytorchTenant {
	must(fmt.Fprintln(t.stdin, words...))
	return t
}

func (t *pytorchTenant) answer() kit.Output {
	timer := time.AfterFunc(answerTimeout, func() { _ = t.command.Process.Kill() })
	defer timer.Stop()

	line, err := t.stdout.ReadString('\n')
	if err != nil {
		check(fmt.Errorf("%v: %w\n%s", t.command.Args, t.command.Wait(), t.stderr.String()))
	}
	return kit.Output{Stdout: line}
}

// stopTenants ends them all at once, since each takes a second or so.
func stopTenants(tenants ...*pytorchTenant) {
	for _, tenant := range tenants {
		check(tenant.stdin.Close())
	}
	for _, tenant := range tenants {
		check(tenant.command.Wait())
	}
}

// awaitReady waits for a tenant of [startPyTorchTenant], and checks that the layer's interposer intercepts it.
func (t *pytorchTenant) awaitReady(layer sharingLayer) {
	seesCap := figure(t.answer(), "total_memory") == tenantMemoryCap
	if layer.library != "" && !seesCap {
		check(fmt.Errorf("%s does not intercept %v", layer.name, t.command.Args))
	}
}

// tell has a tenant call a method, and waits for it.
func tell(tenant *pytorchTenant, method string, args ...any) kit.Output {
	return tenant.ask(append([]any{method}, args...)...).answer()
}

// call is like tell, and returns one figure of the answer.
func call(tenant *pytorchTenant, key, method string, args ...any) float64 {
	return figure(tell(tenant, method, args...), key)
}
