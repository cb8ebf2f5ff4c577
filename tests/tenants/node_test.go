// Package tenants tests `gorun gpu` as an operator uses it, beside real tenants on the CPU driver.
package tenants

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/tests/kit"
)

const (
	mebibyte    = 1 << 20
	outOfMemory = 2 // CUDA_ERROR_OUT_OF_MEMORY

	capped = "CUDA_DEVICE_MEMORY_LIMIT=256m"
)

// node is a node directory, and a shared CPU device of 1 GiB.
type node struct {
	t   *testing.T
	dir string
	env []string
}

func newNode(t *testing.T) *node {
	dir := t.TempDir()

	return &node{t: t, dir: dir, env: []string{
		tenants.DirVariable + "=" + dir,
		"GORUN_CPU_DEVICE_DIR=" + t.TempDir(),
		"GORUN_CPU_MEMORY=1073741824",
	}}
}

// newJob returns the variables of a job under the library alone. Processes that are given them are one job.
func (n *node) newJob(name string, env ...string) []string {
	return slices.Concat(kit.UnderOptimized(n.t.TempDir()), []string{"GORUN_JOB_NAME=" + name}, env)
}

// process is a running tenant.
type process struct {
	*kit.Tenant
	t *testing.T
}

// start starts a process on the node's device. Without a job's variables, it is outside the interposer.
func (n *node) start(job []string, args ...string) process {
	n.t.Helper()

	argv := append([]string{kit.Fixture("limits"), "tenant"}, args...)
	return n.startCommand(append([]string{kit.CPUDriver()}, job...), argv...)
}

func (n *node) startCommand(env []string, argv ...string) process {
	n.t.Helper()

	tenant, err := kit.StartTenant(slices.Concat(n.env, env), argv...)
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { tenant.Kill() })
	return process{Tenant: tenant, t: n.t}
}

func (p process) ask(command string) float64 {
	p.t.Helper()

	answer, err := p.Ask(command)
	if err != nil {
		p.t.Fatal(err)
	}
	return answer
}

func (p process) expect(command string, want float64) {
	p.t.Helper()

	if got := p.ask(command); got != want {
		p.t.Fatalf("%s gave %v, want %v", command, got, want)
	}
}

// try runs `gorun gpu`, which may fail.
func (n *node) try(args ...string) kit.Output {
	return kit.Run(n.env, append([]string{kit.Gorun(), "gpu"}, args...)...)
}

func (n *node) gpu(args ...string) kit.Output {
	n.t.Helper()

	output := n.try(args...)
	if err := output.Err(); err != nil {
		n.t.Fatalf("gorun gpu %q: %v", args, err)
	}
	return output
}

func (n *node) expectRefusal(status int, message string, args ...string) {
	n.t.Helper()

	if output := n.try(args...); output.Status != status || !strings.Contains(output.Stderr, message) {
		n.t.Errorf("gorun gpu %q: want status %d and %q, got %+v", args, status, message, output)
	}
}

func (n *node) top() tenants.Snapshot {
	n.t.Helper()

	var snapshot tenants.Snapshot
	if err := json.Unmarshal([]byte(n.gpu("top", "--json").Stdout), &snapshot); err != nil {
		n.t.Fatal(err)
	}
	return snapshot
}

// await waits until the snapshot satisfies a condition, and returns it.
func (n *node) await(what string, holds func(tenants.Snapshot) bool) tenants.Snapshot {
	n.t.Helper()

	var snapshot tenants.Snapshot
	if !eventually(func() bool { snapshot = n.top(); return holds(snapshot) }) {
		n.t.Fatalf("never true: %s\n%s", what, n.gpu("top", "--json").Stdout)
	}
	return snapshot
}

// awaitTenant waits until a tenant of this name satisfies a condition, and returns it.
func (n *node) awaitTenant(name string, holds func(tenants.Tenant) bool) tenants.Tenant {
	n.t.Helper()

	matches := func(t tenants.Tenant) bool { return t.Name == name && holds(t) }
	snapshot := n.await("the state of "+name, func(s tenants.Snapshot) bool {
		return slices.ContainsFunc(s.Tenants, matches)
	})
	return snapshot.Tenants[slices.IndexFunc(snapshot.Tenants, matches)]
}

func hasProcesses(count int) func(tenants.Tenant) bool {
	return func(t tenants.Tenant) bool { return t.Processes == count }
}

// uses allows for the CPU driver's context, which takes less than 32 MiB.
func uses(mebibytes int64) func(tenants.Tenant) bool {
	return func(t tenants.Tenant) bool {
		used := t.MemoryUsedBytes
		return used != nil && *used >= mebibytes*mebibyte && *used < (mebibytes+32)*mebibyte
	}
}

func eventually(holds func() bool) bool {
	deadline := time.Now().Add(30 * time.Second)
	for !holds() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(40 * time.Millisecond)
	}
	return true
}

func expectText(t *testing.T, text string, wanted ...string) {
	t.Helper()

	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
