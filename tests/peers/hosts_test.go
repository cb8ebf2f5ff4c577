//go:build peers

// Package peers runs other people's unmodified programs under gorun, and gorun under Slurm. Every host is a network
// namespace that the test makes, so it needs root.
package peers

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

func check(t *testing.T, err error) {
	t.Helper()

	if err != nil {
		t.Fatal(err)
	}
}

// succeed runs a command that must exit with status 0, and returns its standard output.
func succeed(t *testing.T, argv ...string) string {
	t.Helper()

	output := kit.Run(nil, argv...)
	if err := output.Err(); err != nil {
		t.Fatalf("%q: %v", argv, err)
	}
	return output.Stdout
}

// await repeats a command until it prints the text.
func await(t *testing.T, text string, argv ...string) {
	t.Helper()

	deadline := time.Now().Add(30 * time.Second)
	for {
		output := kit.Run(nil, argv...)
		if strings.Contains(output.Stdout, text) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%q never printed %q: %+v", argv, text, output)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// expectOutput checks a command's exit status, and that its standard error holds each text.
func expectOutput(t *testing.T, output kit.Output, status int, onStderr ...string) {
	t.Helper()

	if output.Status != status {
		t.Errorf("want status %d: %+v", status, output)
	}
	for _, text := range onStderr {
		if !strings.Contains(output.Stderr, text) {
			t.Errorf("want %q on standard error: %+v", text, output)
		}
	}
}

// host is the name of a network namespace.
type host string

// newHost makes a host that has only loopback.
func newHost(t *testing.T, suffix string) host {
	name := fmt.Sprintf("gorun-%d-%s", os.Getpid(), suffix)
	succeed(t, "ip", "netns", "add", name)
	t.Cleanup(func() { kit.Run(nil, "ip", "netns", "delete", name) })

	h := host(name)
	succeed(t, h.ip("link", "set", "lo", "up")...)
	return h
}

// ip returns the command that runs ip(8) on the host.
func (h host) ip(args ...string) []string {
	return append([]string{"ip", "-n", string(h)}, args...)
}

// gorun runs gorun on the host.
func (h host) gorun(env []string, args ...string) kit.Output {
	return kit.Run(env, slices.Concat([]string{"ip", "netns", "exec", string(h), kit.Gorun()}, args)...)
}

// twoHosts makes two hosts, joined by a link called wire. Their addresses are from a range kept for documentation.
func twoHosts(t *testing.T) [2]host {
	hosts := [2]host{newHost(t, "a"), newHost(t, "b")}
	succeed(t, "ip", "link", "add", "wire", "netns", string(hosts[0]),
		"type", "veth", "peer", "name", "wire", "netns", string(hosts[1]))

	for i, h := range hosts {
		succeed(t, h.ip("address", "add", fmt.Sprintf("192.0.2.%d/24", i+1), "dev", "wire")...)
		succeed(t, h.ip("link", "set", "wire", "up")...)
	}
	for _, h := range hosts {
		await(t, "state UP", h.ip("link", "show", "wire")...)
	}
	return hosts
}

// onBoth runs one job on two hosts, which meet at the first.
func onBoth(hosts [2]host, args ...string) [2]kit.Output {
	env := []string{"GORUN_TOKEN=peers", "GLOO_SOCKET_IFNAME=wire"}
	args = append([]string{"--nnodes", "2", "--rdzv-endpoint", "192.0.2.1"}, args...)

	var outputs [2]kit.Output
	var nodes sync.WaitGroup
	for i, h := range hosts {
		nodes.Go(func() { outputs[i] = h.gorun(env, args...) })
	}
	nodes.Wait()
	return outputs
}
